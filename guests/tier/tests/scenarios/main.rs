//! The module on the SDK's fake cluster, with a controlled clock. What depends on Kubernetes' own behaviour is in
//! tests/e2e/tier.

mod blackouts;
mod budgets;
mod drains;
mod headroom;
mod leaving;
mod nodes;
mod ordinals;
mod owners;
mod passes;
mod permissions;
mod pools;
mod property;
mod replacements;
mod resizer;
mod rollouts;
mod shedding;
mod stamping;
mod storage;
mod upgrade;
mod world;
