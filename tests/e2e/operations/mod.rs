//! Running in production: the chart, replicas, admission, observability and faults.

mod admission;
mod chart;
mod chart_files;
mod copier;
mod harness;
mod observability;
mod politeness;
mod replicas;
