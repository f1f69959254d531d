//! The order of the layers, as a tower stack.

use std::{
    marker::PhantomData,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};

use super::{
    kind_rules::Rules,
    layers::{Authorize, Defaults, PolicyHooks, References, Step, Validate},
    logging,
    stage::stage,
    write::{Outcome, Write},
};
use crate::support::error::{Error, Result};

/// Sends a write through every layer and stages it.
pub(super) async fn admit<K: Rules>(write: Write<K>) -> Result<Outcome<K>> {
    let audited = logging::audit_line(&write).map(|line| (write.txn.clone(), line));
    let outcome = ServiceBuilder::new()
        .layer(layer::<Authorize>())
        .layer(layer::<Defaults>())
        .layer(layer::<Validate>())
        .layer(layer::<References>())
        .layer(layer::<PolicyHooks>())
        .service(service_fn(stage))
        .oneshot(Box::new(write))
        .await;
    if let Some((txn, line)) = audited {
        logging::audit(&txn, line, &outcome);
    }
    outcome
}

fn layer<F: Step>() -> StepLayer<F> {
    StepLayer(PhantomData)
}

struct StepLayer<F>(PhantomData<F>);

impl<F, S> Layer<S> for StepLayer<F> {
    type Service = StepService<F, S>;

    fn layer(&self, inner: S) -> Self::Service {
        StepService {
            inner,
            step: PhantomData,
        }
    }
}

/// Passes a write on once one step has accepted it.
#[derive(Clone)]
struct StepService<F, S> {
    inner: S,
    step: PhantomData<F>,
}

impl<K, F, S> Service<Box<Write<K>>> for StepService<F, S>
where
    K: Rules,
    F: Step,
    S: Service<Box<Write<K>>, Response = Outcome<K>, Error = Error, Future: Send>
        + Clone
        + Send
        + 'static,
{
    type Response = Outcome<K>;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Outcome<K>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut write: Box<Write<K>>) -> Self::Future {
        let mut inner = self.inner.clone();
        Box::pin(async move {
            F::check(&mut write).await?;
            inner.call(write).await
        })
    }
}
