//! The web console. Its files are compiled into the binary and need no token; everything that they
//! show comes from the public API.

use axum::{
    Router,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use include_dir::{Dir, File, include_dir};
use sha2::{Digest, Sha256};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/console/static");

/// With no Trusted Types policy allowed, the browser refuses to turn any string into markup.
const POLICY: &str = "default-src 'self'; base-uri 'none'; object-src 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// The page is at `/`, and what it loads is under `/console/`.
pub fn router() -> Router {
    files_in(&FILES)
        .into_iter()
        .fold(Router::new(), |router, file| {
            let path = match &*file.path().to_string_lossy() {
                "index.html" => "/".to_owned(),
                other => format!("/console/{other}"),
            };
            router.route(&path, get(async move |headers| serve(file, &headers)))
        })
}

fn files_in(folder: &'static Dir) -> Vec<&'static File<'static>> {
    let nested = folder.dirs().flat_map(files_in);
    folder.files().chain(nested).collect()
}

fn serve(file: &'static File, request: &HeaderMap) -> Response {
    let digest = URL_SAFE_NO_PAD.encode(Sha256::digest(file.contents()));
    let tag = format!("\"{digest}\"");
    let headers = [
        (header::CONTENT_TYPE, media_type(file)),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        // Always revalidated, so that an upgrade never mixes old modules with new ones.
        (header::CACHE_CONTROL, "no-cache"),
        (header::ETAG, tag.as_str()),
    ];
    let held = request.get(header::IF_NONE_MATCH);
    if held.is_some_and(|tags| tags.to_str().is_ok_and(|tags| tags.contains(&tag))) {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, file.contents()).into_response()
    }
}

fn media_type(file: &File) -> &'static str {
    match file.path().extension().and_then(|it| it.to_str()) {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    }
}
