//! A plain HTTP client, which shares no code with the command line.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use serde_json::Value;
use ureq::http::{Request, Response};

use crate::harness::{Lab, Node};

/// A node with a TCP port.
pub(crate) fn serving(lab: &Lab, cores: u32) -> Node {
    lab.found("home", &["--cores", &cores.to_string(), "--http", "127.0.0.1:0"])
}

/// Where a node serves, as it says on its socket.
pub(crate) fn url_of(node: &Node) -> String {
    let mut socket = UnixStream::connect(node.dir().join("api.sock")).unwrap();
    let token = fs::read_to_string(node.dir().join("token")).unwrap();
    write!(socket, "GET /api/v1/node HTTP/1.0\r\nAuthorization: Bearer {}\r\n\r\n", token.trim())
        .unwrap();
    let answer = io::read_to_string(socket).unwrap();
    let about: Value = serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap();
    about["url"].as_str().unwrap().into()
}

#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) url: String,
    pub(crate) token: String,
}

impl Caller {
    pub(crate) fn operator(node: &Node) -> Self {
        let token = fs::read_to_string(node.dir().join("token")).unwrap();
        Self { url: url_of(node), token: token.trim().into() }
    }

    /// A user with a new token.
    pub(crate) fn user(node: &Node, name: &str) -> Self {
        Self { url: url_of(node), token: node.run(&["token", "create", name]).ok().trim().into() }
    }

    /// A path that opens with `//` is from the root, and any other under `/api/v1`.
    pub(crate) fn open(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Response<ureq::Body> {
        let path = path.strip_prefix("//").map_or(format!("api/v1{path}"), str::to_owned);
        let request = Request::builder().method(method).uri(format!("{}/{path}", self.url));
        let request = request.header("authorization", format!("Bearer {}", self.token));
        let request = headers.iter().fold(request, |it, &(name, value)| it.header(name, value));
        let settings = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = settings.timeout_global(Some(crate::harness::PATIENCE)).build().new_agent();
        match method {
            "POST" => agent.run(request.body(body).unwrap()).unwrap(),
            _ => agent.run(request.body(()).unwrap()).unwrap(),
        }
    }

    pub(crate) fn send(&self, method: &str, path: &str, body: &[u8]) -> Answer {
        let headers = [("content-type", "application/json")];
        let (head, mut body) = self.open(method, path, &headers, body).into_parts();
        let text = String::from_utf8_lossy(&body.read_to_vec().unwrap()).into_owned();
        Answer { status: head.status.as_u16(), headers: head.headers, text }
    }

    pub(crate) fn get(&self, path: &str) -> Answer {
        self.send("GET", path, b"")
    }

    pub(crate) fn post(&self, path: &str, body: Value) -> Answer {
        self.send("POST", path, body.to_string().as_bytes())
    }

    /// Submits a shell script under a name, and returns the job's id.
    #[track_caller]
    pub(crate) fn submit(&self, name: &str, script: &str) -> String {
        let request = serde_json::json!({ "job": job(name, script) });
        self.post("/jobs", request).ok()["id"].as_str().unwrap().into()
    }

    /// The lines of an answer, as they come.
    pub(crate) fn stream(&self, path: &str, headers: &[(&str, &str)]) -> impl BufRead + use<> {
        let answer = self.open("GET", path, headers, b"");
        assert_eq!(answer.status(), 200);
        BufReader::new(answer.into_body().into_reader())
    }
}

pub(crate) fn job(name: &str, script: &str) -> Value {
    let run = serde_json::json!({ "executable": "sh", "arguments": ["-c", script] });
    serde_json::json!({ "name": name, "steps": [{ "body": { "run": run } }] })
}

pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: ureq::http::HeaderMap,
    pub(crate) text: String,
}

impl Answer {
    #[track_caller]
    pub(crate) fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    /// One field of each object in a list.
    #[track_caller]
    pub(crate) fn each(&self, field: &str) -> Vec<String> {
        let text = |it: &Value| it[field].as_str().unwrap_or("-").to_owned();
        self.ok().as_array().unwrap().iter().map(text).collect()
    }

    /// Asserts that it is an error with this status, which says this and has a hint.
    #[track_caller]
    pub(crate) fn refuses(&self, status: u16, saying: &str) {
        assert_eq!(self.status, status, "{}", self.text);
        let problem: Value = serde_json::from_str(&self.text).unwrap();
        assert!(["code", "message", "hint"].iter().all(|it| problem[it].is_string()), "{problem}");
        assert!(self.text.contains(saying), "{saying:?} is not in {problem}");
    }
}
