//! The `cluster` interface: each read becomes one [`Ask`].

use std::sync::Arc;

use kubewright_model::contract::{Answer, Ask, Collection, Consistency, Query, ReadError};
use kubewright_model::object::{ObjectRef, Path, Projection, ServedKind};
use serde::de::DeserializeOwned;
use wasmtime::Result;
use wasmtime::component::Resource;

use crate::bindings::{cluster, types};
use crate::call::Call;

type Read<T> = Result<Result<T, cluster::ReadError>>;

impl Call {
    async fn ask(&mut self, ask: Ask) -> Result<Answer> {
        self.count_read()?;
        Ok(self.reads.ask(ask).await)
    }

    fn bytes_of(&mut self, answer: Answer) -> Read<Vec<u8>> {
        Ok(match answer {
            Ok(json) => Ok(self.answer(json)?),
            Err(error) => Err(error.into()),
        })
    }

    fn query(&mut self, resource: &Resource<Query>) -> Result<Query> {
        let query = self.table.get(resource)?.clone();
        if !self.used_queries.insert(resource.rep()) {
            self.charge(query.bytes())?;
        }
        Ok(query)
    }

    /// For the questions whose WIT signature has no error.
    async fn fact<T: DeserializeOwned>(&mut self, ask: Ask) -> Result<T> {
        Ok(serde_json::from_str(&self.ask(ask).await??)?)
    }
}

impl cluster::Host for Call {
    async fn discover(&mut self, group: Option<String>, kind: String) -> Read<Vec<cluster::ServedKind>> {
        let ask = Ask::Discover { group: group.map(|group| self.name(group)).transpose()?, kind: self.name(kind)? };
        let convert = |ServedKind { kind, plural, namespaced, subresources }| cluster::ServedKind {
            kind: kind.into(),
            plural,
            namespaced,
            subresources,
        };
        Ok(match self.ask(ask).await? {
            Ok(json) => Ok(serde_json::from_str::<Vec<_>>(&json)?.into_iter().map(convert).collect()),
            Err(error) => Err(error.into()),
        })
    }

    async fn host_namespace(&mut self) -> Result<Option<String>> {
        self.fact(Ask::HostNamespace).await
    }

    async fn host_workload(&mut self) -> Result<Option<types::ObjectRef>> {
        Ok(self.fact::<Option<ObjectRef>>(Ask::HostWorkload).await?.map(Into::into))
    }

    async fn webhook_registered(&mut self) -> Result<bool> {
        self.fact(Ask::WebhookRegistered).await
    }

    async fn take_turn(&mut self) -> Result<()> {
        self.fact(Ask::TakeTurn).await
    }
}

impl cluster::HostQuery for Call {
    fn new(&mut self, kind: types::Kind) -> Result<Resource<Query>> {
        let kind = self.kind(kind)?;
        self.hold(Query::new(Collection::Objects(kind)))
    }

    fn notes(&mut self, reconciler: String) -> Result<Resource<Query>> {
        let reconciler = self.name(reconciler)?;
        self.hold(Query::new(Collection::Notes(reconciler)))
    }

    fn in_namespace(&mut self, query: Resource<Query>, namespace: String) -> Result<()> {
        self.table.get_mut(&query)?.filter.namespace = Some(self.text(namespace)?);
        Ok(())
    }

    fn in_namespaces(&mut self, query: Resource<Query>, namespaces: Vec<String>) -> Result<()> {
        self.table.get_mut(&query)?.filter.namespaces = Some(Arc::new(self.texts(namespaces)?));
        Ok(())
    }

    fn named(&mut self, query: Resource<Query>, name: String) -> Result<()> {
        self.table.get_mut(&query)?.filter.name = Some(self.text(name)?);
        Ok(())
    }

    fn matching(&mut self, query: Resource<Query>, selector: types::Selector) -> Result<()> {
        let selector = self.selector(selector)?;
        self.table.get_mut(&query)?.filter.selector.0.extend(selector.0);
        Ok(())
    }

    fn where_field(&mut self, query: Resource<Query>, path: types::Path, value: String) -> Result<()> {
        let field = self.paths(vec![path])?.into_iter().zip([self.text(value)?]);
        self.table.get_mut(&query)?.filter.fields.extend(field);
        Ok(())
    }

    fn project(&mut self, query: Resource<Query>, paths: Vec<types::Path>) -> Result<()> {
        self.table.get_mut(&query)?.projection = Projection::new(self.paths(paths)?);
        Ok(())
    }

    fn with_consistency(&mut self, query: Resource<Query>, consistency: cluster::Consistency) -> Result<()> {
        self.table.get_mut(&query)?.consistency = match consistency {
            cluster::Consistency::Tracked => Consistency::Tracked,
            cluster::Consistency::Untracked => Consistency::Untracked,
            cluster::Consistency::Live => Consistency::Live,
        };
        Ok(())
    }

    fn ignore_own_writes(&mut self, query: Resource<Query>) -> Result<()> {
        self.table.get_mut(&query)?.consistency = Consistency::IgnoringOwnWrites;
        Ok(())
    }

    fn as_account(&mut self, query: Resource<Query>, account: types::Account) -> Result<()> {
        self.table.get_mut(&query)?.account = Some(self.account(account)?);
        Ok(())
    }

    async fn get(&mut self, query: Resource<Query>) -> Read<Option<Vec<u8>>> {
        let query = self.query(&query)?;
        let answer = self.ask(Ask::Get(query)).await?;
        Ok(self.bytes_of(answer)?.map(|json| (json != b"null").then_some(json)))
    }

    async fn list(&mut self, query: Resource<Query>) -> Read<Vec<u8>> {
        let query = self.query(&query)?;
        let answer = self.ask(Ask::List(query)).await?;
        self.bytes_of(answer)
    }

    async fn count_values(&mut self, query: Resource<Query>, among: Option<Vec<String>>) -> Read<Vec<u8>> {
        let (query, among) = (self.query(&query)?, among.map(|values| self.texts(values)).transpose()?);
        self.count_read()?;
        let answer = self.reads.count_values(query, among.as_ref()).await;
        self.bytes_of(answer)
    }

    async fn hold_watch(&mut self, query: Resource<Query>) -> Read<()> {
        let (mut query, name) = (self.query(&query)?, Path::new(&["metadata", "name"]));
        // No object has an empty name, so this needs the watch and finds nothing in it.
        query.filter.fields.extend([(name.clone(), String::new())]);
        (query.projection, query.consistency) = (Projection::new(vec![name]), Consistency::Tracked);
        Ok(self.ask(Ask::List(query)).await?.map(|_| ()).map_err(Into::into))
    }

    fn drop(&mut self, query: Resource<Query>) -> Result<()> {
        self.used_queries.remove(&query.rep());
        self.release(query)
    }
}

impl From<ReadError> for cluster::ReadError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Denied(message) => Self::Denied(message),
            ReadError::NoSuchKind(message) => Self::NoSuchKind(message),
            ReadError::Unavailable(message) => Self::Unavailable(message),
            ReadError::Invalid(message) => Self::Invalid(message),
        }
    }
}
