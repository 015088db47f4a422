//! `kubewright module test`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anstyle::AnsiColor;
use anyhow::{Result, ensure};

use crate::cli::loading::{Loader, spinner};
use crate::modules::{FetchArgs, Source};
use crate::offline::cases::{self, Case, Verdict};
use crate::offline::text::{print, printable};
use crate::sandbox::Program;

const EXAMPLES: &str = "Examples:
  kubewright module test .
  kubewright module test . --update
  kubewright module test tests/pruning.yaml --module oci://registry.example/acme/greeter:1.1.0";

/// Run a module's test cases on the real component, with no cluster
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A project with its cases in tests/, a folder of cases, or one case
    #[arg(value_name = "DIR", default_value = ".")]
    path: PathBuf,

    /// A builtin's name, a file or an oci:// reference [default: the one that each case names]
    #[arg(long, value_name = "MODULE")]
    module: Option<Source>,

    /// Rewrite the expectations that no longer hold
    #[arg(long)]
    update: bool,

    #[command(flatten)]
    fetch: FetchArgs,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let (files, loader) = (cases::find(&self.path)?, Loader::new(&self.fetch)?);
        let (mut programs, mut failed, mut updated) = (HashMap::new(), 0, 0);
        for file in &files {
            let verdict = self.run_case(file, &loader, &mut programs).await.unwrap_or_else(|error| Verdict {
                faults: vec![printable(&format!("{error:#}")) + "\n"],
                ..Verdict::default()
            });
            let (word, colour) = match (verdict.faults.is_empty(), verdict.updated) {
                (false, _) => ("FAILED", AnsiColor::Red),
                (true, true) => ("updated", AnsiColor::Yellow),
                (true, false) => ("ok", AnsiColor::Green),
            };
            let (style, name) = (colour.on_default().bold(), printable(&file.display().to_string()));
            let warnings: String = verdict.warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
            print(&format!("{style}{word}{style:#} {name}\n{warnings}{}", verdict.faults.concat()))?;
            failed += usize::from(!verdict.faults.is_empty());
            updated += usize::from(verdict.updated);
        }
        let updates = if self.update { format!(", {updated} updated") } else { String::new() };
        print(&format!("\n{} passed, {failed} failed{updates}\n", files.len() - failed - updated))?;
        ensure!(failed == 0, "{failed} of {} cases failed", files.len());
        Ok(())
    }

    async fn run_case(
        &self,
        file: &Path,
        loader: &Loader<'_>,
        programs: &mut HashMap<String, Program>,
    ) -> Result<Verdict> {
        let _progress = spinner("testing");
        let case = Case::read(file)?;
        let source = self.module.clone().map_or_else(|| case.source(), Ok)?;
        let name = source.to_string();
        if !programs.contains_key(&name) {
            programs.insert(name.clone(), loader.program(&source).await?);
        }
        case.run(&programs[&name], self.update).await
    }
}
