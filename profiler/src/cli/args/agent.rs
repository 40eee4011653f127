//! The options of `rprof agent`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args};

use super::names::NameArgs;
use super::values::{duration, frequency, size};
use crate::agent::pyroscope::parse_label;
use crate::capture::Engine;
use crate::query::filter::Containers;

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("store").required(true).multiple(true)))]
#[command(group(ArgGroup::new("sink").multiple(true)))]
pub struct AgentArgs {
    /// Samples a second on each CPU
    #[arg(short = 'F', long, value_name = "HZ", default_value_t = 19, value_parser = frequency)]
    pub frequency: u32,

    /// How often a profile is sent or written
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "10s")]
    pub interval: Duration,

    /// Also record where threads wait. That costs every context switch on the machine a little
    #[arg(long)]
    pub off_cpu: bool,

    /// Also name inlined functions and lines, which can take hundreds of MB
    #[arg(long)]
    pub dwarf: bool,

    /// How stacks are taken [default: bpf where it is allowed and safe, else perf]
    #[arg(long, value_enum)]
    pub engine: Option<Engine>,

    /// Keep rotated recordings in this folder, which report, export, diff and view read
    #[arg(long, value_name = "DIR", group = "store", help_heading = "Folder")]
    pub dir: Option<PathBuf>,

    /// Delete the oldest beyond this size
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "1G", requires = "dir", help_heading = "Folder")]
    pub max_size: u64,

    /// Delete those older than this
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "7d", requires = "dir", help_heading = "Folder")]
    pub max_age: Duration,

    /// Also keep the command lines of processes, which can hold secrets. They are never pushed
    #[arg(long, requires = "dir", help_heading = "Folder")]
    pub command_lines: bool,

    /// Send to the Pyroscope at this address, as in http://localhost:4040
    #[arg(long, value_name = "URL", groups = ["store", "sink"], help_heading = "Pyroscope")]
    pub push: Option<String>,

    #[command(flatten, next_help_heading = "Pyroscope")]
    pub pushing: PushArgs,

    /// Send OTLP over HTTP to this address, as in http://localhost:4318, or else to the one in
    /// OTEL_EXPORTER_OTLP_ENDPOINT. The other OTEL_ variables apply too
    #[arg(long, value_name = "URL", groups = ["store", "sink"], help_heading = "OpenTelemetry")]
    pub otlp: Option<Option<String>>,

    #[command(flatten, next_help_heading = "Pyroscope and OpenTelemetry")]
    pub sending: SendArgs,

    #[command(flatten, next_help_heading = "Containers")]
    pub containers: Containers,

    #[command(flatten)]
    pub names: NameArgs,
}

#[derive(Debug, Args)]
#[group(requires = "push")]
pub struct PushArgs {
    /// Sent as X-Scope-OrgID
    #[arg(long, value_name = "ID")]
    pub tenant: Option<String>,

    /// Add this to every profile, or replace `host`. May be repeated
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = parse_label)]
    pub labels: Vec<(String, String)>,

    /// A file that holds USER:PASSWORD
    #[arg(long, value_name = "FILE", conflicts_with = "bearer_file")]
    pub basic_file: Option<PathBuf>,

    /// A file that holds a token
    #[arg(long, value_name = "FILE")]
    pub bearer_file: Option<PathBuf>,
}

#[derive(Debug, Args)]
#[group(requires = "sink")]
pub struct SendArgs {
    /// Trust these certificates, in place of the system's
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,

    /// Where profiles wait while the store is down [default: /var/lib/rprof/spool]
    #[arg(long, value_name = "DIR")]
    pub spool: Option<PathBuf>,

    /// Drop the oldest that wait beyond this size
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "256M")]
    pub spool_size: u64,
}
