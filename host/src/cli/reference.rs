//! Keeps `docs/cli.md` the same as the commands' own help.

use std::fmt::Write;
use std::{env, fs};

use clap::{Arg, Command, CommandFactory};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/cli.md");
/// A flag that this many commands take is described once.
const SHARED_BY: usize = 4;

const INTRODUCTION: &str = "# The command line

<!-- Written by `make cli-reference` from the commands' own help. -->

Results go to standard output, and logs and progress to standard error. The exit code is 0 when done, 1 on failure and 2
for wrong usage. `NO_COLOR` turns colour off. Every command takes `--help`.
";

/// The commands that do something, in the order of the help.
fn commands() -> Vec<Command> {
    fn leaves(command: &Command) -> Vec<Command> {
        let children = command.get_subcommands().filter(|child| child.get_name() != "help");
        if command.has_subcommands() { children.flat_map(leaves).collect() } else { vec![command.clone()] }
    }
    let mut root = super::Cli::command();
    root.build();
    leaves(&root)
}

fn arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|argument| argument.get_id() != "help" && !argument.is_hide_set())
}

fn row(argument: &Arg) -> String {
    let mut meaning = argument.get_help().map(ToString::to_string).into_iter().collect::<Vec<_>>();
    if argument.get_action().takes_values() {
        let choices: Vec<_> = argument.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
        meaning.extend((!choices.is_empty()).then(|| format!("[one of: {}]", choices.join(", "))));
        meaning.extend(argument.get_default_values().iter().map(|value| format!("[default: {}]", value.display())));
    }
    meaning.extend(argument.get_env().map(|name| format!("[env: `{}`]", name.display())));
    let short = argument.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
    let cells = [format!("`{short}{argument}`"), meaning.join(" ")].map(|cell| cell.replace('|', "\\|"));
    format!("| {} |\n", cells.join(" | "))
}

fn table(rows: &[String]) -> String {
    if rows.is_empty() { String::new() } else { format!("\n| Argument | Meaning |\n|---|---|\n{}", rows.concat()) }
}

fn page() -> Result<String, std::fmt::Error> {
    let commands = commands();
    let name = |command: &Command| command.get_bin_name().unwrap().to_owned();
    let about = |command: &Command| command.get_about().unwrap().to_string();
    let all_rows: Vec<_> = commands.iter().flat_map(arguments).map(row).collect();
    let is_shared =
        |it: &&Arg| !it.is_positional() && all_rows.iter().filter(|other| **other == row(it)).count() >= SHARED_BY;

    let (mut page, mut shared_rows) = (format!("{INTRODUCTION}\n| Command | Job |\n|---|---|\n"), Vec::new());
    for command in &commands {
        writeln!(page, "| [`{}`](#{}) | {} |", name(command), name(command).replace(' ', "-"), about(command))?;
    }
    for command in &commands {
        let help = command.get_after_help().unwrap().to_string();
        let examples =
            help.split_once("Examples:\n").unwrap().1.lines().map(|line| line.strip_prefix("  ").unwrap_or(line));
        writeln!(page, "\n## {}\n\n{}.\n", name(command), about(command).trim_end_matches('.'))?;
        writeln!(page, "```sh\n{}\n```", examples.collect::<Vec<_>>().join("\n"))?;
        let (shared, own): (Vec<_>, Vec<_>) = arguments(command).partition(is_shared);
        page += &table(&own.into_iter().map(row).collect::<Vec<_>>());
        let flags: Vec<_> = shared.iter().map(|it| format!("`--{}`", it.get_long().unwrap())).collect();
        writeln!(page, "\n[Shared flags](#shared-flags): {}.", flags.join(", "))?;
        shared_rows.extend(shared.into_iter().map(row));
    }
    shared_rows.sort();
    shared_rows.dedup();
    Ok(format!("{page}\n## Shared flags\n{}", table(&shared_rows)))
}

#[test]
fn the_page_says_what_the_help_says() {
    let page = page().unwrap();
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &page).unwrap();
    }
    let written = fs::read_to_string(PAGE).unwrap();
    let diff = similar::TextDiff::from_lines(&written, &page);
    assert!(written == page, "docs/cli.md is out of date: run `make cli-reference`\n{}", diff.unified_diff());
}

#[test]
fn every_command_has_examples() {
    for command in commands() {
        let (name, help) = (command.get_bin_name().unwrap(), command.get_after_help().map(ToString::to_string));
        assert!(help.is_some_and(|help| help.contains("Examples:\n") && help.contains(name)), "{name}");
    }
}
