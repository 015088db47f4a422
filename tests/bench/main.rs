//! The benchmark: each workload is loaded once, and then run in turn by Kubewright, a peer and a bare client, every
//! run on a new control plane with a copy of the loaded data. docs/performance.md has the method.

mod audit;
mod controller;
mod figures;
mod floor;
mod many_controllers;
mod modules;
mod options;
mod plan;
mod run;
mod stage;
mod template;
mod workloads;

use options::Options;
use workloads::{Greetings, Placements, Tenants, Tiers};

fn main() {
    let options = Options::from_environment();
    for name in &options.workloads {
        let figures = match name.as_str() {
            "placement" => run::compare(&Placements::new(options.scale), &options),
            "tenant-resource" => run::compare(&Tenants::new(options.scale), &options),
            "tier" => run::compare(&Tiers::new(options.scale), &options),
            "rust-template" => run::compare(&Greetings::in_rust(options.scale), &options),
            "go-template" => run::compare(&Greetings::in_go(options.scale), &options),
            "many-controllers" => many_controllers::measure(&options),
            "plan" => plan::measure(&options),
            "modules" => modules::measure(&options),
            _ => panic!("WORKLOADS names {name:?}, which is not one of {}", options::ALL_WORKLOADS),
        };
        println!("\n{name}, scale {}: median (range) of {} runs\n\n{figures}", options.scale, options.runs);
    }
}
