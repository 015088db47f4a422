//! A control plane for one run.

use std::fs;
use std::path::Path;
use std::process::Command;

use kubewright_tests::{Api, ControlPlane, stdout_of};
use serde_json::json;
use tempfile::TempDir;

use crate::audit::Audit;

/// The contenders' own namespace.
pub const NAMESPACE: &str = "bench";
/// Every contender logs in as this ServiceAccount, and so has the API priority level of a controller in a pod.
const ACCOUNT: &str = "contender";

/// etcd's data with a workload loaded.
pub struct Snapshot(TempDir);

pub struct Stage {
    pub plane: ControlPlane,
    pub audit: Audit,
    pub token: String,
}

impl Snapshot {
    pub fn of(load: impl FnOnce(&ControlPlane)) -> Self {
        let plane = ControlPlane::start();
        plane.api().create_namespace(NAMESPACE, json!({}));
        plane.kubectl(["create", "serviceaccount", ACCOUNT, "--namespace", NAMESPACE]);
        let subject = format!("--serviceaccount={NAMESPACE}:{ACCOUNT}");
        plane.kubectl(["create", "clusterrolebinding", ACCOUNT, "--clusterrole=cluster-admin", &subject]);
        load(&plane);
        plane.stop_api_server();
        let folder = TempDir::with_prefix("kubewright-bench-").unwrap();
        copy_data(plane.dir(), folder.path());
        Self(folder)
    }

    pub fn stage(&self) -> Stage {
        self.stage_auditing("Metadata")
    }

    /// The audit log then has the bodies of requests, which slows the server.
    pub fn recording_stage(&self) -> Stage {
        self.stage_auditing("Request")
    }

    fn stage_auditing(&self, level: &str) -> Stage {
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
            "rules": [{"level": level, "users": [format!("system:serviceaccount:{NAMESPACE}:{ACCOUNT}")]}],
        });
        let plane = ControlPlane::start_prepared(|dir| {
            copy_data(self.0.path(), dir);
            fs::write(dir.join("audit-policy.json"), policy.to_string()).unwrap();
            fs::write(dir.join("audit.log"), "").unwrap();
        });
        wake_custom_resources(plane.api());
        let token = plane.kubectl(["create", "token", ACCOUNT, "--namespace", NAMESPACE]).trim().to_owned();
        Stage { audit: Audit::follow(&plane.dir().join("audit.log")), token, plane }
    }
}

fn copy_data(from: &Path, to: &Path) {
    stdout_of(Command::new("cp").arg("-a").arg(from.join("etcd")).arg(to));
}

/// The server fills its cache of a custom resource at the first request, and refuses watches until then.
fn wake_custom_resources(api: &Api) {
    for crd in api.objects("apiextensions.k8s.io/v1", "CustomResourceDefinition").list() {
        let [group, version, plural] = ["/spec/group", "/status/storedVersions/0", "/spec/names/plural"]
            .map(|pointer| crd.pointer(pointer).unwrap().as_str().unwrap());
        let from_cache = format!("/apis/{group}/{version}/{plural}?resourceVersion=0&labelSelector=nothing");
        kubewright_tests::eventually(plural, || api.try_request("GET", &from_cache, None).is_ok());
    }
}
