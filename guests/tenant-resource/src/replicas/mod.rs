//! The objects in the cluster: who holds each, and the writes that bring them in line.

mod apply;
mod holder;
mod prune;
mod survey;
mod sweep;
mod takeover;

pub use apply::apply;
pub use prune::{Unwanted, prune};
pub use survey::Survey;
pub use sweep::{SWEEP, sweep};

use kubewright_sdk::WriteId;
use kubewright_sdk::prelude::*;

use crate::pass::Pass;

/// The admission policy that guards replicas knows our writes by the start of their manager's name.
const PATCH_MANAGER: &str = "kubewright-replication";

/// The writes to one object. Each is made as the resource's account, and only if the one before succeeded.
struct Chain<'a> {
    pass: &'a Pass<'a>,
    plan: &'a mut Plan,
    writes: Vec<WriteId>,
}

impl<'a> Chain<'a> {
    fn new(pass: &'a Pass, plan: &'a mut Plan) -> Self {
        Self { pass, plan, writes: Vec::new() }
    }

    fn then(&mut self, mut write: Write) {
        write.field_manager.get_or_insert_with(|| PATCH_MANAGER.into());
        let write = write.as_account(self.pass.account.clone()).after(self.writes.last().copied());
        self.writes.push(self.plan.write(write));
    }
}
