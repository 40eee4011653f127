//! The options of `rprof stacks` and `rprof top`.

use std::time::Duration;

use clap::Args;

use super::names::NameArgs;
use super::values::duration;
use super::{CaptureArgs, TargetArgs};
use crate::query::ShowOptions;

#[derive(Debug, Args)]
#[command(mut_group("TargetArgs", |group| group.required(false)))]
pub struct TopArgs {
    #[command(flatten, next_help_heading = "Target [default: the whole machine]")]
    pub target: TargetArgs,

    /// Print one table and exit, as is done anyway when the output is not a terminal
    #[arg(long, help_heading = "Options")]
    pub once: bool,

    /// Stop after this long [default: until q; with --once, 2s or until COMMAND exits]
    #[arg(short, long, value_name = "TIME", value_parser = duration, help_heading = "Options")]
    #[arg(allow_negative_numbers = true)]
    pub duration: Option<Duration>,

    /// How much of the recent past the screen sums up
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "5s")]
    #[arg(conflicts_with = "once", help_heading = "Options")]
    pub window: Duration,

    #[command(flatten, next_help_heading = "Options")]
    pub capture: CaptureArgs,

    #[command(flatten)]
    pub show: ShowOptions,
}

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
