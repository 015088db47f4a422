//! A guest together with settings that it accepts.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use kubewright_model::contract::{Answer, Ask, CallError, Description, Guest, Limits, ReadError, Reads};
use kubewright_model::text::{is_dns_label, one_line};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::schema_cost;

const MAX_RECONCILERS: usize = 32;
/// For each reconciler.
const MAX_SELECTORS: usize = 32;
const MAX_PERMISSIONS: usize = 1024;
const MAX_GAUGES: usize = 64;
/// Over all rules: the pairs of a group and a resource. Each is compared with every permission.
const MAX_RULED_RESOURCES: usize = 1024;

#[derive(Clone)]
pub struct Module {
    pub guest: Arc<dyn Guest>,
    pub settings: Arc<Value>,
    pub description: Arc<Description>,
}

impl Module {
    /// Has the guest describe itself, and checks the description and the settings.
    pub async fn new(
        guest: Arc<dyn Guest>,
        settings: Value,
        host_namespace: Option<&str>,
        limits: &Limits,
    ) -> Result<Self> {
        let description = match describe(&*guest, &settings, host_namespace, limits).await {
            Ok(description) => description,
            Err(error) => {
                // The schema names the setting at fault, which a guest's own parser may not.
                if matches!(error, CallError::Failed(_))
                    && settings != json!({})
                    && let Ok(bare) = describe(&*guest, &json!({}), host_namespace, limits).await
                {
                    check_settings(&bare, &settings).await?;
                    bail!(UnfitSettings(one_line(error)));
                }
                bail!(one_line(error));
            }
        };
        validate(&description, &*guest).context("its description is invalid")?;
        check_settings(&description, &settings).await?;
        Ok(Self { guest, settings: Arc::new(settings), description: Arc::new(description) })
    }
}

/// The cause of a failure of [`Module::new`], when other settings would do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnfitSettings(String);

async fn describe(
    guest: &dyn Guest,
    settings: &Value,
    host_namespace: Option<&str>,
    limits: &Limits,
) -> Result<Description, CallError> {
    let reads = Arc::new(NoCluster { host_namespace: json!(host_namespace).to_string() });
    let outcome = guest.describe(settings, limits, reads).await;
    outcome.log.lines().for_each(|line| tracing::info!("describe: {}", line.escape_debug()));
    outcome.result
}

fn validate(description: &Description, guest: &dyn Guest) -> Result<()> {
    let Description { name, reconcilers, permissions, admission_rules, gauges, .. } = description;
    ensure!(is_dns_label(name), "the name {name:?} is not a DNS label");
    ensure!(reconcilers.len() <= MAX_RECONCILERS, "it has over {MAX_RECONCILERS} reconcilers");
    ensure!(permissions.len() <= MAX_PERMISSIONS, "it asks for over {MAX_PERMISSIONS} permissions");
    let has_rules = |mutating| admission_rules.iter().any(|rule| rule.webhook.mutating == mutating);
    ensure!(!has_rules(false) || guest.exports_admit(), "it has admission rules but does not export admit");
    ensure!(!has_rules(true) || guest.exports_mutate(), "it has mutating rules but does not export mutate");
    let ruled: usize = admission_rules.iter().map(|rule| rule.api_groups.len() * rule.resources.len()).sum();
    ensure!(ruled <= MAX_RULED_RESOURCES, "its admission rules name over {MAX_RULED_RESOURCES} resources");
    ensure!(gauges.len() <= MAX_GAUGES, "it has over {MAX_GAUGES} gauges");
    let mut names = HashSet::new();
    for gauge in gauges {
        gauge.validate().map_err(anyhow::Error::msg)?;
        ensure!(names.insert(&gauge.name), "two gauges are named {}", gauge.name);
    }
    let mut names = HashSet::new();
    for reconciler in reconcilers {
        let name = &reconciler.name;
        ensure!(
            is_dns_label(&name.to_ascii_lowercase()),
            "the reconciler's name {name:?} is not up to 63 letters, digits and dashes"
        );
        ensure!(names.insert(name), "two reconcilers are named {name}");
        ensure!(reconciler.selectors.len() <= MAX_SELECTORS, "{name} has over {MAX_SELECTORS} selectors");
    }
    let mut selectors =
        reconcilers.iter().flat_map(|it| &it.selectors).chain(permissions.iter().map(|it| &it.selector));
    selectors.try_for_each(|selector| selector.validate().map_err(anyhow::Error::msg))
}

async fn check_settings(description: &Description, settings: &Value) -> Result<()> {
    /// A schema's cost is bounded, and this bounds their sum when many modules load at once.
    static ONE_AT_A_TIME: Semaphore = Semaphore::const_new(1);
    let (Some(schema), settings) = (description.settings_schema.clone(), settings.clone()) else { return Ok(()) };
    let permit = ONE_AT_A_TIME.acquire().await?;
    let check = tokio::task::spawn_blocking(move || {
        let _held = permit;
        check_against(&schema, &settings)
    });
    check.await.context("the check of its settings crashed")?
}

fn check_against(schema: &Value, settings: &Value) -> Result<()> {
    const LOCATION: &str = "urn:kubewright:settings";
    schema_cost::check(schema, settings).context("its settings schema is refused")?;
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    // The default loader would let a guest's `$ref` read the host's files.
    compiler.use_loader(Box::new(boon::SchemeUrlLoader::new()));
    let invalid = |error: boon::CompileError| anyhow!("its settings schema is invalid: {error}");
    compiler.add_resource(LOCATION, schema.clone()).map_err(invalid)?;
    let compiled = compiler.compile(LOCATION, &mut schemas).map_err(invalid)?;
    let Err(error) = schemas.validate(settings, compiled) else { return Ok(()) };
    let mut cause = &error;
    while let Some(deeper) = cause.causes.first() {
        cause = deeper;
    }
    let location = cause.instance_location.to_string();
    let at = if location.is_empty() { String::new() } else { format!(" at {location:?}") };
    bail!(UnfitSettings(format!("the settings do not fit its schema{at}: {}", cause.kind)))
}

struct NoCluster {
    host_namespace: String,
}

#[async_trait]
impl Reads for NoCluster {
    async fn ask(&self, ask: Ask) -> Answer {
        match ask {
            Ask::HostNamespace => Ok(self.host_namespace.clone()),
            _ => Err(ReadError::Denied("`describe` cannot read the cluster".into())),
        }
    }
}
