//! A closure as a module.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use kubewright_engine::Module;
use kubewright_model::contract::{
    Ask, CallError, Called, Collection, Description, Grant, Guest, Judgement, Limits, Plan, Query, Reads, Reconciler,
    Request, Review, Verb,
};
use kubewright_model::memory::Share;
use kubewright_model::object::{Filter, Key, Kind};
use serde_json::{Value, json};

type Reconcile = dyn Fn(Call) -> BoxFuture<'static, Result<Plan, CallError>> + Send + Sync;

pub struct FnGuest {
    pub description: Description,
    reconcile: Box<Reconcile>,
}

/// One call of `reconcile`. A read that fails gives the error that a module would return.
pub struct Call {
    pub request: Request,
    /// The closure may say what memory it pretends to use.
    pub memory: Arc<Share>,
    reads: Arc<dyn Reads>,
}

impl FnGuest {
    /// It asks to read and write everything.
    pub fn new<F>(
        name: &str,
        reconcilers: Vec<Reconciler>,
        reconcile: impl Fn(Call) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Plan, CallError>> + Send + 'static,
    {
        let everything = Grant {
            api_groups: vec!["*".into()],
            resources: vec!["*".into()],
            verbs: vec![Verb::Read, Verb::Create, Verb::Patch, Verb::Delete],
            ..Grant::default()
        };
        let description =
            Description { name: name.into(), reconcilers, permissions: vec![everything], ..Description::default() };
        Self { description, reconcile: Box::new(move |call| Box::pin(reconcile(call))) }
    }

    /// With no settings.
    pub fn into_module(self) -> Module {
        Module { description: Arc::new(self.description.clone()), guest: Arc::new(self), settings: json!({}).into() }
    }
}

#[async_trait]
impl Guest for FnGuest {
    async fn describe(&self, _: &Value, _: &Limits, _: Arc<dyn Reads>) -> Called<Description> {
        called(Ok(self.description.clone()))
    }

    async fn reconcile(
        &self,
        request: &Request,
        _: &Limits,
        reads: Arc<dyn Reads>,
        memory: Arc<Share>,
    ) -> Called<Plan> {
        tokio::select! {
            biased;
            cause = memory.stopped() => called(Err(CallError::Trapped(cause.to_string()))),
            result = (self.reconcile)(Call { request: request.clone(), memory: memory.clone(), reads }) => called(result),
        }
    }

    async fn admit(&self, _: Review, _: &Limits, _: Arc<dyn Reads>, _: Arc<Share>) -> Called<Judgement> {
        called(Ok(Judgement::default()))
    }

    fn exports_admit(&self) -> bool {
        false
    }

    fn exports_mutate(&self) -> bool {
        false
    }
}

fn called<T>(result: Result<T, CallError>) -> Called<T> {
    Called { result, log: String::new(), bytes: 0, computed: Duration::ZERO, used_randomness: false }
}

impl Call {
    pub async fn ask(&self, ask: Ask) -> Result<Value, CallError> {
        let json = self.reads.ask(ask).await.map_err(|error| CallError::Failed(error.to_string()))?;
        kubewright_model::json::parse(&*json).map_err(|error| CallError::Failed(error.to_string()))
    }

    /// As a JSON object.
    pub async fn count_values(&self, query: Query) -> Result<String, CallError> {
        self.reads.count_values(query, None).await.map_err(|error| CallError::Failed(error.to_string()))
    }

    /// The whole object, or null.
    pub async fn get(&self, kind: &Kind, key: &Key) -> Result<Value, CallError> {
        self.ask(Ask::Get(Query { filter: Filter::key(key), ..Query::new(Collection::Objects(kind.clone())) })).await
    }

    /// The whole objects or notes that a selector such as `a=b` matches. An empty one matches all.
    pub async fn list(&self, from: Collection, selector: &str) -> Result<Vec<Value>, CallError> {
        let mut query = Query::new(from);
        if !selector.is_empty() {
            query.filter.selector = selector.parse().map_err(CallError::Failed)?;
        }
        let Value::Array(objects) = self.ask(Ask::List(query)).await? else { return Ok(Vec::new()) };
        Ok(objects)
    }
}
