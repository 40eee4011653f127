//! Where else to look for names.

use std::path::PathBuf;

use clap::Args;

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
