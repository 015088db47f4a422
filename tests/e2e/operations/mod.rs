//! Running in production: the chart, replicas, admission, observability and faults.

mod harness;
