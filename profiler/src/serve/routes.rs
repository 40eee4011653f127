//! HTTP: the page, its questions, and the way in to the stream.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State, WebSocketUpgrade};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::query_worker::Job;
use super::question::Question;
use super::{IDLE_LIMIT, Shared, stream};
use crate::ctl::Reply;
use crate::output::page::assets;

/// The stock viewer's longest is 1,022 bytes.
const MAX_MESSAGE_BYTES: usize = 4096;

const EVERY_RESPONSE: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

/// Every request comes through here, so no route can miss the checks.
pub async fn respond(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (mut request, body) = request.into_parts();
    let uri = request.uri.clone();
    let response = match shared.access.admit(uri.path(), &request.headers) {
        Err(refusal) => refusal.into_response(),
        Ok("/api/ctl") if request.method == Method::POST => command(&shared, body).await,
        Ok("/api/ctl") => {
            let answer = json!({"isAllowed": shared.control.is_some()}).to_string();
            ([(CONTENT_TYPE, "application/json")], answer).into_response()
        }
        Ok(_) if ![Method::GET, Method::HEAD].contains(&request.method) => {
            StatusCode::METHOD_NOT_ALLOWED.into_response()
        }
        Ok("") => Redirect::temporary(&shared.access.root()).into_response(),
        Ok("/rmt") => match WebSocketUpgrade::from_request_parts(&mut request, &()).await {
            Ok(upgrade) => open_stream(shared, upgrade),
            Err(rejection) => rejection.into_response(),
        },
        Ok(route) => match route.strip_prefix("/api/") {
            Some(name) => ask(&shared, name, uri.query().unwrap_or_default()).await,
            None => asset(route),
        },
    };
    (EVERY_RESPONSE, response).into_response()
}

fn asset(route: &str) -> Response {
    let module = || assets::MODULES.iter().find(|(name, _)| route.strip_prefix('/') == Some(name));
    let (kind, text) = match (route, module()) {
        ("/", _) => ("text/html; charset=utf-8", assets::PAGE),
        ("/style.css", _) => ("text/css; charset=utf-8", assets::STYLE),
        (_, Some((_, source))) => ("text/javascript; charset=utf-8", *source),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    ([(CONTENT_TYPE, kind)], text).into_response()
}

async fn ask(shared: &Shared, name: &str, query: &str) -> Response {
    let question = match Question::parse(name, query) {
        Ok(Some(question)) => question,
        Ok(None) => return StatusCode::NOT_FOUND.into_response(),
        Err(flaw) => return (StatusCode::BAD_REQUEST, flaw).into_response(),
    };
    let is_download = matches!(question, Question::Save { .. });
    let (reply, answer) = oneshot::channel();
    let _ = shared.jobs.send(Job::Ask(format!("{name}?{query}"), question.into(), reply));
    match answer.await {
        Ok(Ok(bytes)) if is_download => {
            let name = (CONTENT_DISPOSITION, "attachment; filename=\"profile.rprof\"");
            ([(CONTENT_TYPE, "application/octet-stream"), name], bytes).into_response()
        }
        Ok(Ok(bytes)) => ([(CONTENT_TYPE, "application/json")], bytes).into_response(),
        Ok(Err(why)) => (StatusCode::UNPROCESSABLE_ENTITY, why).into_response(),
        Err(_) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}

/// The only route that changes anything.
async fn command(shared: &Shared, body: Body) -> Response {
    let read = timeout(IDLE_LIMIT, axum::body::to_bytes(body, MAX_MESSAGE_BYTES)).await;
    let Ok(Ok(line)) = read else { return StatusCode::PAYLOAD_TOO_LARGE.into_response() };
    let outcome = shared.obey(&String::from_utf8_lossy(&line)).await;
    let status = match &outcome {
        Ok(_) => StatusCode::OK,
        Err(_) if shared.control.is_none() => StatusCode::FORBIDDEN,
        Err(_) => StatusCode::UNPROCESSABLE_ENTITY,
    };
    (status, [(CONTENT_TYPE, "application/json")], Reply::to_json(&outcome).to_string())
        .into_response()
}

fn open_stream(shared: Arc<Shared>, upgrade: WebSocketUpgrade) -> Response {
    let Ok(seat) = Arc::clone(&shared.stream_seats).try_acquire_owned() else {
        return (StatusCode::SERVICE_UNAVAILABLE, "too many viewers are connected").into_response();
    };
    let upgrade = upgrade.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES);
    upgrade.read_buffer_size(MAX_MESSAGE_BYTES).on_upgrade(async move |socket| {
        stream::serve(&shared, socket).await;
        drop(seat);
    })
}
