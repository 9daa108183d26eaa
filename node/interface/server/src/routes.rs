//! The table of routes. Both the router and the OpenAPI document are made from it.

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, MethodRouter, on};
use smartgrid_api::PREFIX;

use crate::files::{self, archive, downloads, upload};
use crate::http::openapi::{self, DescribeAnswer, Operation, Signature};
use crate::jobs::{self, agreements, control, custody, explain, job_files, list, submit};
use crate::monitoring::{events, metrics};
use crate::operator::{self, findings, guests, tokens};
use crate::resume::{earlier, forecast};
use crate::running::visits;
use crate::sites::{self, ants, invites, revocations};
use crate::tasks::{self, logs, progress, results};
use crate::{Node, tes};

/// Who may use a route.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// Whoever may see the job that it names, at any node.
    Job,
    /// Whoever has a token.
    Token,
    Operator,
    /// Anyone.
    Open,
    /// Whoever has a token, which may come as a password. Their paths are below [`tes::PREFIX`].
    Tes,
}

impl Access {
    pub(crate) const ALL: [Self; 5] =
        [Self::Job, Self::Token, Self::Operator, Self::Open, Self::Tes];

    pub(crate) fn tag(self) -> &'static str {
        match self {
            Self::Job => "job",
            Self::Token => "node",
            Self::Operator => "operator",
            Self::Open => "open",
            Self::Tes => "tes",
        }
    }

    pub(crate) fn routes(self) -> Vec<Route> {
        match self {
            Self::Job => of_a_job(),
            Self::Token => for_any_token(),
            Self::Operator => for_the_operator(),
            Self::Open => for_anyone(),
            Self::Tes => of_tes(),
        }
    }

    /// Its routes, still without the check of their callers.
    pub(crate) fn router(self) -> Router<Arc<Node>> {
        // The router cannot tell a parameter from a verb after it, so the handler does.
        let add =
            |all: Router<_>, it: Route| all.route(it.path.trim_end_matches(":cancel"), it.handler);
        self.routes().into_iter().fold(Router::new(), add)
    }
}

fn of_a_job() -> Vec<Route> {
    let retry = "Run again what has not succeeded, and what came after it";
    vec![
        get("/jobs/{job}", "getJob", "How a job stands").json(jobs::status),
        get("/jobs/{job}/description", "getDescription", "All that it was submitted as")
            .json(jobs::description),
        get("/jobs/{job}/results", "listResults", "A page of its tasks, with their metrics")
            .json(results::list),
        get("/jobs/{job}/tasks", "listTasks", "A page of its tasks").json(tasks::list),
        get("/jobs/{job}/flow", "getFlow", "Its steps, with their tasks' counts")
            .json(progress::flow),
        get("/jobs/{job}/timeline", "getTimeline", "When its tasks ran at each site")
            .json(progress::timeline),
        get("/jobs/{job}/explanation", "explainJob", "Why its tasks wait, or failed")
            .json(explain::explain),
        get("/jobs/{job}/agreements", "listAgreements", "Its agreements, in WS-Agreement")
            .json(agreements::agreements),
        get("/jobs/{job}/logs", "getLogs", "Its tasks' output, in frames")
            .raw(&["application/octet-stream"], logs::logs),
        get("/jobs/{job}/outputs", "getOutputs", "Its output files, as an archive")
            .raw(&["application/x-tar"], archive::outputs),
        post("/jobs/{job}/outputs", "selectOutputs", "Likewise, but those that are asked for")
            .raw(&["application/x-tar"], archive::selected_outputs),
        get("/jobs/{job}/reusable", "getReusable", "Its successes, for a node that resumes it")
            .raw(&["application/octet-stream"], earlier::serve),
        get("/jobs/{job}/files", "listFiles", "A page of its output files").json(files::list),
        get("/jobs/{job}/file", "getFile", "One output file, or one log of an ended task")
            .raw(&["application/octet-stream"], files::file),
        post(
            "/jobs/{job}/receipt",
            "confirmFetch",
            "Say that its results are stored, so that it may expire",
        )
        .json(control::receipt),
        post("/jobs/{job}/exec", "execInTask", "Run a command inside a running task")
            .raw(&["application/octet-stream"], visits::exec),
        post("/jobs/{job}/forward", "forwardPort", "Connect to a port of a running task")
            .raw(&["application/octet-stream"], visits::forward),
        post("/jobs/{job}/cancel", "cancelJob", "Cancel it").json(control::cancel),
        post("/jobs/{job}/retry", "retryJob", retry).json(control::retry),
        post("/jobs/{job}/hold", "holdJob", "Start no more of its tasks").json(control::hold),
        post("/jobs/{job}/release", "releaseJob", "Start them again").json(control::release),
        post("/jobs/{job}/update", "updateJob", "Change it, for the tasks that have yet to start")
            .json(control::update),
        delete("/jobs/{job}", "deleteJob", "Delete it, with its files at every site")
            .json(control::delete),
    ]
}

fn for_any_token() -> Vec<Route> {
    vec![
        get("/jobs", "listJobs", "The caller's newest jobs, oldest first").json(list::list),
        post("/jobs", "submitJob", "Submit a job").json(submit::post_job),
        post("/forecasts", "forecastReuse", "What a job would take over from the one to `resume`")
            .json(forecast::forecast),
        post("/files", "uploadFile", "Store a file, for use as an input").json(upload::post_file),
        post("/files/missing", "listMissingFiles", "Which of some files it lacks")
            .json(upload::missing),
        post("/job-files", "submitJobFile", "Submit an uploaded job file").json(job_files::submit),
        post("/job-files/check", "checkJobFile", "What one would run").json(job_files::check),
        post("/downloads", "createDownload", "Make a link to a job's files").json(downloads::issue),
        get("/events", "streamEvents", "Changes to the caller's jobs, and to sites")
            .raw(&["text/event-stream"], events::events),
        get("/node", "getNode", "Who the node is, and who the caller").json(sites::node),
        get("/sites", "listSites", "The known sites").json(sites::sites),
        get("/overlay", "getOverlay", "The known links, and the work under way")
            .json(sites::overlay),
        get("/glue", "getGlue", "The known sites, in GLUE 2").json(sites::glue),
        get("/openapi.json", "getOpenApi", "This document")
            .raw(&["application/json"], openapi::serve),
        get("/metrics", "getMetrics", "Figures for Prometheus")
            .at_the_root()
            .raw(&["text/plain"], metrics::metrics),
    ]
}

fn for_the_operator() -> Vec<Route> {
    vec![
        get("/tokens", "listTokens", "The users' tokens").json(tokens::list),
        post("/tokens", "createToken", "Make a token").json(tokens::create),
        delete("/tokens/{id}", "revokeToken", "Revoke a token").json(tokens::revoke),
        post("/invites", "createInvite", "Make an invite").json(invites::invite),
        get("/invites", "listInvites", "The invites that still work").json(invites::list),
        delete("/invites/{id}", "revokeInvite", "Withdraw an invite").json(invites::withdraw),
        post("/revocations/draft", "draftRevocation", "Draft a site's revocation")
            .json(revocations::draft),
        post("/revocations", "revokeSite", "Put a site out").json(revocations::revoke),
        get("/drain", "getDrain", "Whether the site is drained").json(operator::drained),
        post("/drain", "setDrain", "Drain the site, or open it again").json(operator::drain),
        get("/running", "listRunning", "The tasks that run at this site").json(guests::running),
        post("/evictions", "evict", "Send guests' tasks away, or let guests in again")
            .json(guests::evict),
        post("/handover", "handOver", "Pass jobs on to their keepers").json(custody::hand_over),
        get("/kept", "listKeptJobs", "The replicated jobs that it has a copy of")
            .json(custody::kept),
        post("/ants", "releaseAnts", "Sign a scripted ant, and let it loose").json(ants::release),
        get("/ants/{id}", "getRelease", "Wait for what a release comes to").json(ants::outcome),
        get("/usage", "listUsage", "The core-hours given and taken").json(operator::usage),
        get("/storage", "getStorage", "Who holds how much of the disk")
            .json(operator::storage::show),
        post("/storage/free", "freeStorage", "Free what a user holds")
            .json(operator::storage::free),
        get("/findings", "listFindings", "What `doctor` shows").json(findings::findings),
        get("/store", "exportStore", "The store's rows, for `backup`")
            .raw(&["application/octet-stream"], operator::export),
    ]
}

fn for_anyone() -> Vec<Route> {
    let summary = "`ok`, if the node takes requests and commits them";
    vec![
        get("/downloads/{ticket}", "download", "What a ticket was made for, once")
            .raw(&["application/octet-stream"], downloads::redeem),
        get("/health", "getHealth", summary).raw(&["text/plain"], operator::health),
        get("/health", "getRootHealth", summary)
            .at_the_root()
            .raw(&["text/plain"], operator::health),
    ]
}

fn of_tes() -> Vec<Route> {
    let routes = [
        get("/service-info", "getTesService", "The service, and the caller's storage")
            .json(tes::routes::service_info),
        get("/tasks", "listTesTasks", "The caller's tasks, the newest first").json(tes::list::list),
        post("/tasks", "createTesTask", "Create a task").json(tes::routes::create),
        get("/tasks/{id}", "getTesTask", "How a task stands").json(tes::routes::get),
        post("/tasks/{id}:cancel", "cancelTesTask", "Cancel it").json(tes::routes::cancel),
    ];
    routes.map(Route::at_the_root).into()
}

pub(crate) struct Route {
    pub(crate) method: Method,
    pub(crate) path: String,
    /// What generated clients call it.
    pub(crate) name: &'static str,
    pub(crate) summary: &'static str,
    /// What it answers in, unless that follows from its handler's type.
    pub(crate) media: &'static [&'static str],
    pub(crate) describe: fn(&mut Operation),
    handler: MethodRouter<Arc<Node>>,
}

/// A route, to which [`Route::json`] or [`Route::raw`] then gives its handler.
fn get(path: &str, name: &'static str, summary: &'static str) -> Route {
    let (path, handler) = (format!("{PREFIX}{path}"), MethodRouter::new());
    Route { method: Method::GET, path, name, summary, media: &[], describe: |_| {}, handler }
}

fn post(path: &str, name: &'static str, summary: &'static str) -> Route {
    Route { method: Method::POST, ..get(path, name, summary) }
}

fn delete(path: &str, name: &'static str, summary: &'static str) -> Route {
    Route { method: Method::DELETE, ..get(path, name, summary) }
}

impl Route {
    /// Without the prefix, where other tools look for it.
    fn at_the_root(self) -> Self {
        Self { path: self.path[PREFIX.len()..].to_owned(), ..self }
    }

    /// With a handler that answers in JSON.
    fn json<H, T: 'static, Arguments>(self, handler: H) -> Route
    where
        H: Handler<T, Arc<Node>> + Signature<Arguments, Answer: DescribeAnswer>,
    {
        let describe = |operation: &mut Operation| {
            H::describe_arguments(operation);
            H::Answer::describe(operation);
        };
        Route { describe, ..self.raw(&[], handler) }
    }

    /// With a handler that answers in one of these media types.
    fn raw<H, T: 'static, Arguments>(self, media: &'static [&'static str], handler: H) -> Route
    where
        H: Handler<T, Arc<Node>> + Signature<Arguments>,
    {
        let filter = MethodFilter::try_from(self.method.clone()).expect("it is a standard method");
        Route { media, describe: H::describe_arguments, handler: on(filter, handler), ..self }
    }
}
