//! The module on the SDK's fake cluster, with a controlled clock. What depends on Kubernetes' own behaviour is in
//! tests/e2e/tier.

mod budgets;
mod leaving;
mod nodes;
mod permissions;
mod property;
mod resizer;
mod shedding;
mod stamping;
mod storage;
mod world;
