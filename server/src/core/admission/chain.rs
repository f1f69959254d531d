//! The order of the layers, as a tower stack.

use std::{
    marker::PhantomData,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};

use super::{
    kind_rules::Rules,
    layers::{Authorize, Defaults, Family, References, Validate},
    stage::stage,
    write::{Outcome, Write},
};
use crate::{
    support::error::{Error, Result},
    tenancy::{policy::Policies, quota::admission::Quotas},
};

/// Sends a write through every layer and stages it.
pub(super) async fn admit<K: Rules>(write: Write<K>) -> Result<Outcome<K>> {
    ServiceBuilder::new()
        .layer(layer::<Authorize>())
        .layer(layer::<Defaults>())
        .layer(layer::<Validate>())
        .layer(layer::<References>())
        .layer(layer::<Policies>())
        .layer(layer::<Quotas>())
        .service(service_fn(stage))
        .oneshot(Box::new(write))
        .await
}

fn layer<F: Family>() -> FamilyLayer<F> {
    FamilyLayer(PhantomData)
}

struct FamilyLayer<F>(PhantomData<F>);

impl<F, S> Layer<S> for FamilyLayer<F> {
    type Service = Judged<F, S>;

    fn layer(&self, inner: S) -> Self::Service {
        Judged {
            inner,
            family: PhantomData,
        }
    }
}

/// Passes a write on once one family of rules has accepted it.
#[derive(Clone)]
struct Judged<F, S> {
    inner: S,
    family: PhantomData<F>,
}

impl<K, F, S> Service<Box<Write<K>>> for Judged<F, S>
where
    K: Rules,
    F: Family,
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
            F::judge(&mut write).await?;
            inner.call(write).await
        })
    }
}
