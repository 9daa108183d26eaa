//! The web page: the files of `web/`, built into the binary.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderName, HeaderValue};
use axum::routing::get;

/// The page loads only its own files and talks only to its node. No string can become markup or
/// code, as Trusted Types are required and no policy may make one.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! embed {
    ($($path:literal)+) => { &[$(($path, include_str!(concat!("../web/", $path)))),+] };
}

const FILES: &[(&str, &str)] = embed![
    "icon.svg" "index.html" "main.js" "shell.js" "sign-in.js"
    "community/curves.js" "community/layout.js" "community/marks.js" "community/model.js"
    "community/page.js" "community/panel.js" "community/picture.js"
    "job/description.js" "job/edit.js" "job/plot.js" "job/results.js"
    "job/files.js" "job/flow.js" "job/frames.js" "job/header.js" "job/log.js" "job/page.js"
    "job/task.js" "job/tasks.js" "job/timeline.js" "job/why.js"
    "jobs/page.js" "machine/invites.js" "machine/page.js"
    "lib/address.js" "lib/api.js" "lib/dom.js" "lib/connection.js" "lib/format.js"
    "lib/live.js"
    "lib/pager.js" "lib/parts.js" "lib/session.js" "lib/time.js" "lib/words.js"
    "style/community.css" "style/job.css" "style/parts.css" "style/shell.css" "style/submit.css"
    "style/theme.css"
    "submit/basket.js" "submit/command.js" "submit/drop-zone.js" "submit/job-file.js"
    "submit/page.js"
];

pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |routes, &(path, content)| {
        let headers = [
            (CONTENT_TYPE, content_type(path)),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (REFERRER_POLICY, "no-referrer"),
            (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
            (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
            (CACHE_CONTROL, "no-cache"),
        ];
        let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
        let route = if path == "index.html" { "/".to_owned() } else { format!("/web/{path}") };
        routes.route(&route, get(async move || (headers, content)))
    })
}

fn content_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => unreachable!("{path} is of no known type"),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::path::Path;

    use walkdir::WalkDir;

    use super::*;

    #[test]
    fn every_file_of_the_page_is_built_in() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("web");
        let files = WalkDir::new(&root).into_iter().map(Result::unwrap);
        let on_disk = files
            .filter(|entry| entry.file_type().is_file())
            .map(|entry| entry.path().strip_prefix(&root).unwrap().to_str().unwrap().to_owned())
            // These two are for the checkers.
            .filter(|path| path != "types.d.ts" && path != "jsconfig.json");
        let built_in = FILES.iter().map(|(path, _)| path.to_string());
        assert_eq!(BTreeSet::from_iter(on_disk), BTreeSet::from_iter(built_in));
    }
}
