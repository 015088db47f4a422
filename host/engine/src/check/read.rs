//! Narrows a read to the objects and fields that are granted.

use std::collections::HashSet;

use kubewright_model::contract::{Grant, Query, Verb};
use kubewright_model::object::{Filter, Key, Object, Path, Projection, ServedKind};

use super::bounds::{Bounds, Resource};
use super::view::{View, label_path, without_last_applied};
use super::{Denial, Permissions};

/// Each part is a lookup in the cache, and may start a watch.
const MAX_PARTS: usize = 1024;

/// The permitted part of a read: the objects that any part matches, with the fields of all parts that do.
#[derive(Debug)]
pub struct PermittedRead {
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    pub filter: Filter,
    pub projection: Projection,
    hides_last_applied: bool,
}

impl Permissions {
    pub fn read(&self, kind: &ServedKind, query: &Query) -> Result<PermittedRead, Denial> {
        self.impersonate(query.account.as_ref())?;
        let mut parts = PermittedRead::all_of(query).parts;
        for bounds in self.bounds() {
            parts = bounds.narrow(kind, parts, query.account.is_some()).map_err(|what| {
                let Filter { namespace, name, .. } = &query.filter;
                let name = name.as_ref().map(|name| format!(" named {name:?}")).unwrap_or_default();
                let namespace = namespace.as_ref().map(|it| format!(" in namespace {it:?}")).unwrap_or_default();
                bounds.deny(format_args!("read {}{name}{namespace}", Resource::of(kind, None)), what)
            })?;
        }
        Ok(PermittedRead { parts })
    }

    /// Whether the module may see all of this object.
    pub fn shows_all_of(&self, kind: &ServedKind, object: &Object, as_account: bool) -> bool {
        self.bounds().filter(|bounds| bounds.is_strict).all(|bounds| {
            let mut grants = bounds.allowing(Verb::Read, Resource::of(kind, None), as_account);
            grants.any(|it| it.fields.is_none() && it.reaches_key(&object.key) && it.selector.matches(&object.labels))
        })
    }
}

impl Bounds<'_> {
    /// The error says what is not covered.
    fn narrow(self, kind: &ServedKind, wanted: Vec<Part>, as_account: bool) -> Result<Vec<Part>, String> {
        let applies = |grant: &&Grant| kind.namespaced || grant.namespaces.is_none();
        let grants = || self.allowing(Verb::Read, Resource::of(kind, None), as_account).filter(applies);
        if wanted.iter().all(|part| grants().any(|grant| grant.fields.is_none() && grant.holds_all(&part.filter))) {
            return Ok(wanted);
        }
        let overlaps = wanted.iter().flat_map(|part| {
            grants().flat_map(move |grant| grant.overlap(&part.filter).map(move |filter| (filter, part)))
        });
        let overlaps: Vec<_> = overlaps.take(MAX_PARTS + 1).collect();
        if overlaps.len() > MAX_PARTS {
            return Err(format!("it in {MAX_PARTS} parts or fewer; name a namespace"));
        }
        let (mut parts, mut seen, mut hidden) = (Vec::new(), HashSet::new(), None);
        for (filter, part) in overlaps.into_iter().filter(|(filter, _)| filter.validate().is_ok()) {
            let view = View::of(grants().filter(|grant| grant.holds_all(&filter)));
            match (Part { filter, ..part.clone() }).seen_through(view) {
                Ok(part) => parts.extend(seen.insert(part.clone()).then_some(part)),
                Err(path) => hidden = Some(path),
            }
        }
        if parts.is_empty() { Err(hidden.map_or_else(|| "it".into(), |path| path.brief())) } else { Ok(parts) }
    }
}

impl Part {
    /// Fails with a hidden field that the filter tests, which would let a module guess its value, or that is all
    /// that the projection asks for.
    fn seen_through(self, view: Option<View>) -> Result<Self, Path> {
        let Some(view) = view else { return Ok(self) };
        let labels = self.filter.selector.0.iter().map(|requirement| label_path(&requirement.key));
        let fields = self.filter.fields.iter().map(|(path, _)| path.clone());
        let namespace = self.filter.namespaces.as_ref().map(|_| Path::new(&["metadata", "namespace"]));
        if let Some(hidden) = labels.chain(fields).chain(namespace).find(|path| !view.shows(path)) {
            return Err(hidden);
        }
        let projection = view.narrow(&self.projection);
        match self.projection.paths().into_iter().next() {
            Some(hidden) if projection.paths().is_empty() => Err(hidden),
            _ => Ok(Self {
                projection,
                hides_last_applied: self.hides_last_applied || view.hides_last_applied(),
                filter: self.filter,
            }),
        }
    }
}

impl PermittedRead {
    pub fn all_of(Query { filter, projection, .. }: &Query) -> Self {
        Self { parts: vec![Part { filter: filter.clone(), projection: projection.clone(), hides_last_applied: false }] }
    }

    /// One object, as a view shows it.
    pub(super) fn of(key: &Key, view: View) -> Self {
        let (projection, hides_last_applied) = (view.narrow(&Projection::whole()), view.hides_last_applied());
        Self { parts: vec![Part { filter: Filter::key(key), projection, hides_last_applied }] }
    }

    /// The projection, if it alone says how every object is rendered.
    pub fn plain(&self) -> Option<&Projection> {
        match &self.parts[..] {
            [only] if !only.hides_last_applied => Some(&only.projection),
            _ => None,
        }
    }

    /// The parts are matched anew, because their lookups may have found different versions of the object.
    pub fn render(&self, object: &Object) -> String {
        if let Some(projection) = self.plain() {
            return projection.render(object);
        }
        let parts: Vec<_> = self.parts.iter().filter(|part| part.filter.matches(object)).collect();
        let json = match &parts[..] {
            [only] => only.projection.render(object),
            _ => Projection::new(parts.iter().flat_map(|part| part.projection.paths())).render(object),
        };
        if parts.iter().all(|part| part.hides_last_applied) { without_last_applied(json) } else { json }
    }
}
