//! The flags of `run` that record calls.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;

use crate::record::Recorder;

#[derive(clap::Args)]
#[command(next_help_heading = "Recording")]
pub struct RecordArgs {
    /// Keep the latest calls that failed and the latest that wrote in this folder, for `kubewright replay`
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,

    /// How many calls of each of the two sorts to keep, for each module
    #[arg(long, value_name = "COUNT", default_value = "50", requires = "record")]
    record_limit: NonZeroUsize,

    /// Keep the values of Secrets in recordings, so that calls which read them can be replayed
    #[arg(long, requires = "record")]
    record_secrets: bool,
}

impl RecordArgs {
    pub fn start(&self) -> Result<Option<Recorder>> {
        let start = |folder| Recorder::start(folder, self.record_limit, self.record_secrets);
        self.record.as_deref().map(start).transpose()
    }
}
