//! `kubewright module`.

mod new;
mod pull;
mod push;
mod verify;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    New(new::Args),
    Push(push::Args),
    Pull(pull::Args),
    Verify(verify::Args),
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::New(args) => args.run(),
            Self::Push(args) => args.run().await,
            Self::Pull(args) => args.run().await,
            Self::Verify(args) => args.run().await,
        }
    }
}
