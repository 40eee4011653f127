//! The options of `rprof stacks` and `rprof top`.

use clap::Args;

use super::TargetArgs;
use super::names::NameArgs;
use crate::query::ShowOptions;

#[derive(Debug, Args)]
#[command(mut_arg("command", |command| command.hide(true)))]
pub struct StacksArgs {
    #[command(flatten, next_help_heading = "Target (choose one)")]
    pub target: TargetArgs,

    /// Print a row of JSON for each thread
    #[arg(long, help_heading = "Options")]
    pub json: bool,

    /// Run under sudo
    #[arg(long, help_heading = "Options")]
    pub sudo: bool,

    #[command(flatten)]
    pub show: ShowOptions,

    #[command(flatten)]
    pub names: NameArgs,
}
