//! Tokens, under an Account or a binding or by who made them, and `whoami`.

use axum::{
    http::{Method, StatusCode},
    response::Response,
};
use sutler_api::{
    Account, CauseReason, Identity, Kind, ServiceBinding, Token, TokenList, TokenRequest,
};

use crate::{
    core::{
        access::Permission,
        admission::Writer,
        http::{
            call::Call,
            params::{DRY_RUN, Form, Param},
            reply,
            route::{Route, api_path},
        },
        objects::{Persist, keys},
    },
    support::{
        clock,
        error::{Error, Refused, Result},
    },
    tenancy::tokens,
};

const CREATED_BY: Param = Param::new(
    "createdBy",
    Form::Text,
    "Only the tokens that this caller made, and those made with them in turn. The name is as `whoami` gives it.",
);

pub fn routes() -> Vec<Route> {
    let whoami = Route::guarded(
        Method::GET,
        api_path("whoami"),
        "whoami",
        Permission::AnyToken,
        whoami,
    )
    .described(
        "Say whose token this is",
        "Gives the caller's name and grants.",
    )
    .gives::<Identity>(200, "The caller.");
    let accounts =
        under::<Account>("The token has the Account's grants, as they are at each request.");
    let bindings = under::<ServiceBinding>(
        "For an application: it reads this binding's credentials and nothing else, and ends with the binding.",
    );
    accounts
        .into_iter()
        .chain(bindings)
        .chain(of_any_owner())
        .chain([whoami])
        .collect()
}

fn of_any_owner() -> [Route; 2] {
    let (path, admin) = (api_path("tokens"), Permission::Admin);
    [
        Route::guarded(Method::GET, &path, "listTokens", admin, list_of_any_owner)
            .described(
                "List the tokens of all owners",
                "Gives their ids, owners, creators and expiry.",
            )
            .params(&[CREATED_BY])
            .gives::<TokenList>(200, "The tokens that still work, oldest first."),
        Route::guarded(
            Method::DELETE,
            &path,
            "revokeTokens",
            admin,
            revoke_of_any_owner,
        )
        .described(
            "Revoke all the tokens that someone made",
            "Needs `createdBy`. Takes effect at once, under every owner.",
        )
        .params(&[CREATED_BY, DRY_RUN])
        .gives::<TokenList>(200, "The tokens that were revoked."),
    ]
}

fn under<K: Persist>(description: &'static str) -> [Route; 3] {
    let (info, kind) = (K::INFO, K::INFO.kind);
    let write = Permission::Write(info);
    [
        Route::on_object(
            Method::POST,
            info,
            "/tokens",
            &format!("create{kind}Token"),
            Permission::WriteAndReveal(info),
            create::<K>,
        )
        .described(format!("Make a token for one {kind}"), description)
        .revealing_secrets()
        .params(&[DRY_RUN])
        .takes::<TokenRequest>()
        .gives::<Token>(201, "The token, which is never shown again."),
        Route::on_object(
            Method::GET,
            info,
            "/tokens",
            &format!("list{kind}Tokens"),
            write,
            list::<K>,
        )
        .described(
            format!("List the tokens of one {kind}"),
            "Gives their ids and expiry, not the tokens themselves.",
        )
        .gives::<TokenList>(200, "The tokens that still work."),
        Route::on_object(
            Method::DELETE,
            info,
            "/tokens/{id}",
            &format!("revoke{kind}Token"),
            write,
            revoke::<K>,
        )
        .described(
            format!("Revoke a token of one {kind}"),
            "Takes effect at once, on open watches too.",
        )
        .params(&[DRY_RUN])
        .gives::<Token>(200, "Revoked."),
    ]
}

async fn create<K: Persist>(call: Call) -> Result<Response> {
    let ttl = call.request::<TokenRequest>()?.ttl.map(|ttl| ttl.get());
    if ttl.is_some_and(|ttl| ttl.is_zero()) {
        let message = "must be longer than zero; leave it out for a token that does not expire";
        return Err(Error::because(
            Refused::Invalid,
            "ttl",
            CauseReason::Invalid,
            message,
        ));
    }
    let longest = call.app.limits.longest_token_ttl;
    if let Some(longest) = longest.filter(|longest| ttl > Some(*longest)) {
        let message = format!(
            "must be at most {}, the server's --max-token-ttl; shorten it, or leave it out",
            humantime::format_duration(longest)
        );
        return Err(Error::because(
            Refused::Invalid,
            "ttl",
            CauseReason::LimitExceeded,
            message,
        ));
    }
    let (key, ttl) = (&call.key, ttl.or(longest));
    let issue = |writer: Writer| async move {
        if writer
            .require::<K>(key)
            .await?
            .object
            .metadata()
            .is_deleting()
        {
            return Err(Error::conflict(
                "",
                CauseReason::Deleting,
                format!("{} {key} is being deleted", K::INFO.kind),
            ));
        }
        tokens::issue(
            &writer,
            &keys::object(K::INFO, key),
            ttl.map(|ttl| clock::after(writer.now(), ttl)),
        )
        .await
    };
    reply::json(StatusCode::CREATED, &commit(&call, issue).await?)
}

async fn list<K: Persist>(call: Call) -> Result<Response> {
    let view = call.app.registry.view().await?;
    view.require::<K>(&call.key).await?;
    reply::json(
        StatusCode::OK,
        &TokenList {
            items: tokens::list(&view, &keys::object(K::INFO, &call.key)).await?,
        },
    )
}

async fn revoke<K: Kind>(call: Call) -> Result<Response> {
    let (owner, id) = (&keys::object(K::INFO, &call.key), &call.item);
    reply::json(
        StatusCode::OK,
        &commit(&call, |writer| async move {
            tokens::revoke(&writer, owner, id).await
        })
        .await?,
    )
}

async fn list_of_any_owner(call: Call) -> Result<Response> {
    let view = call.app.registry.view().await?;
    let items = tokens::list_created_by(&view, call.params.text(&CREATED_BY)).await?;
    reply::json(StatusCode::OK, &TokenList { items })
}

async fn revoke_of_any_owner(call: Call) -> Result<Response> {
    let creator = (call.params.text(&CREATED_BY).filter(|it| !it.is_empty()))
        .ok_or_else(|| CREATED_BY.refuse("is required; name whose tokens to revoke"))?;
    creator.clone_into(&mut call.request_log.line().name);
    let work = |writer: Writer| async move { tokens::revoke_created_by(&writer, creator).await };
    let items = match call.params.is_on(&DRY_RUN) {
        true => call.app.registry.dry_run(call.actor(), work).await?,
        false => call.app.registry.transact(call.actor(), work).await?,
    };
    reply::json(StatusCode::OK, &TokenList { items })
}

async fn commit<F: Future<Output = Result<Token>>>(
    call: &Call,
    work: impl FnMut(Writer) -> F,
) -> Result<Token> {
    if call.params.is_on(&DRY_RUN) {
        Ok(Token {
            token: None,
            ..call.app.registry.dry_run(call.actor(), work).await?
        })
    } else {
        call.app.registry.transact(call.actor(), work).await
    }
}

async fn whoami(call: Call) -> Result<Response> {
    reply::json(
        StatusCode::OK,
        &Identity {
            account: call.actor().name().to_owned(),
            grants: call.actor().grants().to_vec(),
        },
    )
}
