//! Putting the user's objects into the simulated cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use kubewright_model::object::{Key, Kind, ObjectRef, ServedKind};
use serde_json::Value;

use super::builtin::{drop_nulls, or_default};
use super::kinds::crd_kind;
use super::schema::Flaw;
use super::{SimulatedCluster, overlay, transition};
use crate::input::{Manifest, not_a_string};

/// What the files describe is taken to have been there for long, whatever the time of the plan.
const LONG_AGO: &str = "2000-01-01T00:00:00Z";

fn kind_of(object: &Value) -> Kind {
    Kind::new(object["apiVersion"].as_str().unwrap_or_default(), object["kind"].as_str().unwrap_or_default())
}

impl SimulatedCluster {
    /// Serves the kinds of those CRDs that the cluster lacks. The CRDs can be read, and are not in the output.
    pub fn assume_crds<'a>(&self, crds: impl IntoIterator<Item = &'a Value>) -> Result<()> {
        let mut store = self.store.lock();
        for crd in crds {
            if !store.kinds.serves_kind_of(crd) {
                let key = Key::new(None, crd["metadata"]["name"].as_str().context("a module's CRD has no name")?);
                store.kinds.define(crd).with_context(|| format!("a module's CRD {key}"))?;
                store.put(&crd_kind(), &key, crd.clone())?;
                self.background_crds.lock().insert(key);
            }
        }
        Ok(())
    }

    /// Adds objects, status included, laying each over the one of its name if there is one. Returns warnings.
    pub async fn load(&self, manifests: Vec<Manifest>, default_namespace: &str) -> Result<Vec<String>> {
        let mut warnings = self.learn_kinds(&manifests)?;
        let mut objects: BTreeMap<ObjectRef, (Arc<ServedKind>, Manifest)> = BTreeMap::new();
        for mut manifest in manifests {
            let served = self.resolve(&kind_of(&manifest.object))?;
            let key = place(&mut manifest.object, &served, default_namespace).with_context(|| manifest.to_string())?;
            let target = ObjectRef { kind: Kind::new(served.kind.group(), &served.kind.kind), key };
            if let Some((_, first)) = objects.get(&target).filter(|(_, first)| first.object != manifest.object) {
                warnings.push(format!("{manifest}: this duplicate replaces the one at {}", first.place));
            }
            objects.insert(target, (served, manifest));
        }
        let mut unlinked = Vec::new();
        for (ObjectRef { key, .. }, (served, manifest)) in objects {
            let (name, owners) = (manifest.to_string(), manifest.object["metadata"]["ownerReferences"].as_array());
            if owners.is_some_and(|owners| owners.iter().any(lacks_uid)) {
                unlinked.push((served.clone(), key.clone()));
            }
            let findings = self.admit(&served, &key, manifest.object).await.with_context(|| name.clone())?;
            warnings.extend(findings.iter().map(|finding| format!("{name}: {finding}")));
        }
        for (served, key) in unlinked {
            self.link_owners(&served.kind, &key).await?;
        }
        Ok(warnings)
    }

    /// What `kubectl apply` of a manifest would ask to store, with its defaults, and the object that it would replace.
    pub fn requested(&self, target: &ObjectRef, mut manifest: Value) -> Result<(Value, Option<Value>)> {
        place(&mut manifest, &*self.resolve(&target.kind)?, target.key.namespace.as_deref().unwrap_or_default())?;
        let store = self.store.lock();
        let (schema, live) = (store.kinds.schema(&target.kind), store.value(&target.kind, &target.key)?);
        let mut object = match &live {
            Some(live) => overlay::lay_over(live, manifest, schema.as_deref()),
            None => manifest,
        };
        transition::conform(&mut object, schema.as_deref())?;
        Ok((object, live))
    }

    /// Why the object's CRD refuses it, if it does. It drops unknown fields and adds defaults, as storing does.
    pub fn refusal_of(&self, kind: &Kind, object: &mut Value) -> Result<Option<String>> {
        let findings = transition::conform(object, self.store.lock().kinds.schema(kind).as_deref())?;
        Ok(findings.into_iter().find(|finding| finding.flaw != Flaw::Unknown).map(|finding| finding.message))
    }

    /// Stores an object as it is given, even the fields that no write can change.
    pub fn overwrite(&self, kind: &Kind, key: &Key, object: Value) -> Result<()> {
        self.store.lock().put(kind, key, object)?;
        Ok(())
    }

    fn learn_kinds(&self, manifests: &[Manifest]) -> Result<Vec<String>> {
        let kinds = &mut self.store.lock().kinds;
        for crd in manifests.iter().filter(|manifest| kind_of(&manifest.object) == crd_kind()) {
            kinds.define(&crd.object).with_context(|| crd.to_string())?;
        }
        let mut warnings = Vec::new();
        for manifest in manifests {
            let kind = kind_of(&manifest.object);
            if kinds.catalog.resolve(&kind).is_err() {
                let mut alike = manifests.iter().filter(|other| kind_of(&other.object) == kind);
                let namespaced = alike.any(|other| other.object["metadata"]["namespace"].is_string());
                let warning = kinds.improvise(&kind, namespaced).with_context(|| manifest.to_string())?;
                warnings.extend(warning.map(|warning| format!("{manifest}: {warning}")));
            }
        }
        Ok(warnings)
    }

    /// Stores one object. What its CRD would refuse is a warning, unless a module could misread it.
    async fn admit(&self, served: &ServedKind, key: &Key, mut object: Value) -> Result<Vec<String>> {
        self.fetch_for_write(served, key).await?;
        let mut store = self.store.lock();
        let schema = store.kinds.schema(&served.kind);
        if served.kind == crd_kind() && self.background_crds.lock().remove(key) {
            // The file's CRD takes the place of the module's.
        } else if let Some(live) = store.value(&served.kind, key)? {
            object = overlay::lay_over(&live, object, schema.as_deref());
        } else if store.is_fresh && self.live.is_none() {
            or_default(&mut object["metadata"]["creationTimestamp"], LONG_AGO.into());
        }
        let findings = transition::conform(&mut object, schema.as_deref())?;
        if let Some(wrong) = findings.iter().find(|finding| finding.flaw == Flaw::WrongType) {
            bail!("{}", wrong.message);
        }
        if schema.is_none() && served.kind != crd_kind() {
            drop_nulls(&mut object);
        }
        store.put(&served.kind, key, object)?;
        Ok(findings.into_iter().map(|finding| finding.message).collect())
    }

    /// Lets a file name an owner without knowing its uid.
    async fn link_owners(&self, kind: &Kind, key: &Key) -> Result<()> {
        let Some(mut object) = self.store.lock().value(kind, key)? else { return Ok(()) };
        for owner in
            object["metadata"]["ownerReferences"].as_array_mut().into_iter().flatten().filter(|it| lacks_uid(it))
        {
            let Ok(served) = self.resolve(&kind_of(owner)) else { continue };
            let namespace = key.namespace.as_deref().filter(|_| served.namespaced);
            let owner_key = Key::new(namespace, owner["name"].as_str().unwrap_or_default());
            self.fetch(&served, &owner_key).await?;
            owner["uid"] = self.store.lock().uid(&served.kind, &owner_key).into();
        }
        self.store.lock().put(kind, key, object)?;
        Ok(())
    }
}

fn lacks_uid(owner: &Value) -> bool {
    owner["uid"].is_null()
}

/// Settles the namespace as kubectl does, and returns the object's key.
fn place(object: &mut Value, served: &ServedKind, default_namespace: &str) -> Result<Key> {
    let metadata = object["metadata"].as_object_mut().context("metadata must be a mapping")?;
    let namespace = match metadata.remove("namespace").filter(|given| !given.is_null() && given != "") {
        _ if !served.namespaced => None,
        None => Some(default_namespace.to_owned()),
        Some(Value::String(namespace)) => Some(namespace),
        Some(other) => bail!("metadata.namespace {}", not_a_string(&other)),
    };
    metadata.extend(namespace.clone().map(|namespace| ("namespace".to_owned(), namespace.into())));
    metadata.retain(|field, value| field != "uid" || value != "");
    let key = Key { namespace, name: metadata["name"].as_str().unwrap_or_default().to_owned() };
    key.namespace
        .iter()
        .chain([&key.name])
        .try_for_each(|text| Key::validate_segment(text))
        .map_err(|cause| anyhow!(cause))?;
    Ok(key)
}
