//! `plan`, `crds`, `module test` and the command line itself, through the binary.

mod cases;
mod cluster;
mod command_line;
mod files;
mod output;
mod run;
mod samples;
mod versions;
