//! Which fields of the cluster an expression can read, so that changes to other fields wake nobody.

use std::collections::BTreeSet;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, operators};

use super::tree::{CLUSTER_VARIABLE, as_text};

/// The way to a field. The empty path is the whole cluster.
pub type Path = Vec<String>;

/// The list that heartbeats change. A loop reads its items field by field; any other range is read whole.
const CONDITIONS: [&str; 2] = ["status", "conditions"];

/// Maps that can be stored empty, and then count as missing. One projected key cannot tell that from a missing key.
const RESOURCE_MAPS: [[&str; 2]; 2] = [["status", "allocatable"], ["status", "capacity"]];

pub fn read_by(expression: &IdedExpr) -> BTreeSet<Path> {
    let mut walk = Walk { paths: BTreeSet::new(), scope: vec![(CLUSTER_VARIABLE, Some(Path::new()))] };
    walk.read(expression);
    walk.paths
}

struct Walk<'a> {
    paths: BTreeSet<Path>,
    /// The variables in reach, and the field that each stands for, if any.
    scope: Vec<(&'a str, Option<Path>)>,
}

impl<'a> Walk<'a> {
    /// Notes that the expression's whole value is used.
    fn read(&mut self, expression: &'a IdedExpr) {
        let path = self.locate(expression);
        self.paths.extend(path);
    }

    fn read_all(&mut self, expressions: impl IntoIterator<Item = &'a IdedExpr>) {
        expressions.into_iter().for_each(|expression| self.read(expression));
    }

    /// The field that the expression stands for, if it is one. Otherwise notes what it reads.
    fn locate(&mut self, expression: &'a IdedExpr) -> Option<Path> {
        match &expression.expr {
            Expr::Ident(name) if name.strip_prefix('.') == Some(CLUSTER_VARIABLE) => return Some(Path::new()),
            Expr::Ident(name) => return self.scope.iter().rfind(|(declared, _)| declared == name)?.1.clone(),
            Expr::Select(select) => return self.member(&select.operand, Some(&select.field), false),
            Expr::Call(call) => return self.call(call),
            Expr::List(list) => self.read_all(&list.elements),
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.read_all([&entry.key, &entry.value]);
                    }
                }
            }
            Expr::Comprehension(fold) => self.fold(fold),
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
        }
        None
    }

    fn member(&mut self, operand: &'a IdedExpr, key: Option<&str>, tests_presence: bool) -> Option<Path> {
        let mut path = self.locate(operand)?;
        match key {
            Some(name) if !(tests_presence && RESOURCE_MAPS.iter().any(|map| path == map)) => {
                path.push(name.to_owned());
                Some(path)
            }
            _ => {
                self.paths.insert(path);
                None
            }
        }
    }

    fn call(&mut self, call: &'a CallExpr) -> Option<Path> {
        match (call.func_name.as_str(), call.target.as_deref(), &call.args[..]) {
            (name @ (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT), _, [operand, key]) => {
                self.read(key);
                return self.member(operand, as_text(key), name != operators::INDEX);
            }
            ("scores", Some(cluster), [object]) => {
                self.read(object);
                let path = self.locate(cluster)?;
                self.paths.insert(if path.is_empty() { vec!["metadata".into(), "name".into()] } else { path });
            }
            (operators::IN, _, [key, container]) => {
                self.read(key);
                let mut path = self.member(container, as_text(key), true)?;
                // `in` on anything but these two may search a list, and so needs all of it.
                if !matches!(&path[..], [_, map, _] if map == "labels" || map == "annotations") {
                    path.pop();
                }
                self.paths.insert(path);
            }
            (_, target, arguments) => self.read_all(target.into_iter().chain(arguments)),
        }
        None
    }

    fn fold(&mut self, fold: &'a ComprehensionExpr) {
        let range = self.locate(&fold.iter_range);
        let item = range.clone().filter(|path| *path == CONDITIONS);
        // Some field of the items must be asked for, or a body that reads none would see no list.
        let anchor = item.as_ref().map(|list| [&list[..], &["type".to_owned()]].concat());
        self.paths.extend(anchor.or(range));
        self.read(&fold.accu_init);
        self.scope.extend([(&*fold.accu_var, None), (&*fold.iter_var, item)]);
        self.read_all([&fold.loop_cond, &fold.loop_step, &fold.result]);
        self.scope.truncate(self.scope.len() - 2);
    }
}
