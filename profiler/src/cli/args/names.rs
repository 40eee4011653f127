//! Where else to look for names.

use std::path::PathBuf;

use clap::Args;

use crate::annotate::Search;
use crate::binary::symbols::DebugSources;

#[derive(Debug, Args)]
pub struct NameArgs {
    /// Also look for debug files below this directory. May be repeated. DEBUGINFOD_URLS is used too
    #[arg(long, value_name = "DIR", value_parser = directory, help_heading = "Names")]
    debug_dir: Vec<PathBuf>,
}

fn directory(text: &str) -> Result<PathBuf, String> {
    std::fs::read_dir(text).map(|_| text.into()).map_err(|cause| cause.to_string())
}

impl NameArgs {
    pub fn sources(&self) -> DebugSources {
        DebugSources::new(self.debug_dir.clone())
    }
}

#[derive(Debug, Args)]
pub struct SourceArgs {
    /// Also look for source files below this directory. May be repeated
    #[arg(long, value_name = "DIR", value_parser = directory, help_heading = "Names")]
    source_dir: Vec<PathBuf>,
}

impl SourceArgs {
    pub fn search(&self, names: &NameArgs) -> Search {
        Search { source_directories: self.source_dir.clone(), debug: names.sources() }
    }
}
