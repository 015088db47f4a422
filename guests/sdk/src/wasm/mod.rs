//! The boundary: plain data on this side, WIT resources on the other. Only `export!` names what is public here.

mod describing;
mod planning;
mod reading;
mod vocabulary;

use std::marker::PhantomData;
use std::rc::Rc;

use admitter::exports::kubewright::controller::admitting;
use controller::exports::kubewright::controller::reconciling;
use controller::kubewright::controller as wit;
use serde::de::DeserializeOwned;

use crate::{Cluster, Error, FailedWrite, Module, Request, Review, Timestamp, Verdict, crd};

pub mod controller {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "controller",
        pub_export_macro: true,
        export_macro_name: "export_controller",
    });
}

/// What `admitting-controller` adds to `controller`. The linker merges the two worlds.
pub mod admitter {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package kubewright:sdk; world admitter { export kubewright:controller/admitting@1.1.0; }",
        world: "kubewright:sdk/admitter",
        with: {
            "kubewright:controller/types@1.1.0": crate::wasm::wit::types,
            "kubewright:controller/requests@1.1.0": crate::wasm::wit::requests,
            "kubewright:controller/admitting@1.1.0": generate,
        },
        pub_export_macro: true,
        export_macro_name: "export_admitter",
    });
}

pub struct Exported<M>(PhantomData<M>);

impl<M: Module> reconciling::Guest for Exported<M> {
    fn describe(settings: Vec<u8>) -> Result<wit::describing::Description, String> {
        let description = M::describe(&parse("settings", &settings)?, &host()).map_err(with_causes)?;
        Ok(describing::lower(description, &crd::json_schema::<M::Settings>()))
    }

    fn reconcile(request: wit::requests::Request) -> Result<wit::planning::Plan, String> {
        let request = Request {
            reconciler: request.reconciler(),
            subject: request.subject().into(),
            now: Timestamp::from_millis(request.now()),
            settings: parse("settings", &request.settings())?,
            failed_writes: request.failed_writes().into_iter().map(failed_write).collect(),
        };
        M::reconcile(&request, &host()).map(planning::lower).map_err(with_causes)
    }
}

impl<M: Module> admitting::Guest for Exported<M> {
    fn admit(review: wit::requests::Review) -> Result<admitting::Verdict, String> {
        let review = Review {
            request: parse("admission request", &review.request())?,
            now: Timestamp::from_millis(review.now()),
            settings: parse("settings", &review.settings())?,
        };
        Ok(match M::admit(&review, &host()).map_err(with_causes)? {
            Verdict::Allow => admitting::Verdict::Allow,
            Verdict::Deny { code, message } => admitting::Verdict::Deny(admitting::Denial { code, message }),
        })
    }
}

fn host() -> Cluster {
    Cluster::new(Rc::new(reading::Imports))
}

fn parse<T: DeserializeOwned>(what: &str, json: &[u8]) -> Result<T, String> {
    serde_json::from_slice(json).map_err(|error| format!("invalid {what}: {error}"))
}

fn with_causes(error: Error) -> String {
    format!("{error:#}")
}

fn failed_write(failed: wit::requests::FailedWrite) -> FailedWrite {
    let wit::requests::FailedWrite { target, subresource, code, reason, message } = failed;
    FailedWrite { target: target.into(), subresource, code, reason, message }
}
