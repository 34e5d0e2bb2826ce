//! Serves Streamable HTTP at `/mcp` and SSE at `/sse`, with one request per connection.
//!
//! `/moved?to=URL` redirects to `URL`. `/fault/NAME` injects a fault: `forget` drops all sessions, and
//! `hang-up` and `bad-gateway` fail the response to the next call after the call has been executed.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::{Value, json};

use crate::{
    has_flag, oauth,
    protocol::{Server, Sink, is_modern},
    record_line,
};

pub struct Request {
    pub method: String,
    pub path: String,
    /// Fields from the query string and the form body.
    pub fields: BTreeMap<String, String>,
    pub headers: BTreeMap<String, String>,
    pub json: Value,
    pub stream: TcpStream,
}

#[derive(Default)]
struct HttpServer {
    stateless: Arc<Server>,
    sessions: Mutex<Vec<Option<Session>>>,
    faults: Mutex<Vec<String>>,
    auth_server: Mutex<oauth::AuthServer>,
}

#[derive(Clone)]
struct Session {
    server: Arc<Server>,
    /// The event stream, for an SSE session.
    stream: Option<Sink>,
}

/// Prints the base URL, then serves until stdin is closed.
pub fn serve_http() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    println!("http://{}", listener.local_addr().unwrap());
    let http_server = Arc::new(HttpServer::default());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let http_server = http_server.clone();
            thread::spawn(move || Request::read(stream).map(|request| http_server.route_request(&request)));
        }
    });
    let _ = std::io::stdin().read_to_end(&mut Vec::new());
}

/// Sends a GET request to `url`, as a browser would, and returns the redirect location.
pub fn get_redirect_location(url: &str) -> Option<String> {
    let (host, path) = url.strip_prefix("http://")?.split_once('/')?;
    let mut stream = TcpStream::connect(host).ok()?;
    stream.write_all(format!("GET /{path} HTTP/1.1\r\nhost: {host}\r\n\r\n").as_bytes()).ok()?;
    BufReader::new(stream)
        .lines()
        .map_while(Result::ok)
        .find_map(|line| Some(line.strip_prefix("location: ")?.into()))
}

fn decode_form_value(text: &str) -> String {
    let text = text.replace('+', " ");
    let mut parts = text.split('%');
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |decoded, part| {
        format!("{decoded}{}{}", u8::from_str_radix(&part[..2], 16).unwrap() as char, &part[2..])
    })
}

impl Request {
    fn read(stream: TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(&stream);
        let head: Vec<String> =
            (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let (method, target) = head.first()?.rsplit_once(' ')?.0.split_once(' ')?;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let headers = head.iter().filter_map(|line| line.split_once(": "));
        let headers: BTreeMap<_, _> =
            headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let mut body = String::new();
        let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
        reader.take(length).read_to_string(&mut body).ok()?;
        let json: Value = serde_json::from_str(&body).unwrap_or_default();
        let pairs = query.split('&').chain(body.split('&').filter(|_| json.is_null()));
        let fields = pairs
            .filter_map(|pair| pair.split_once('='))
            .map(|(name, value)| (name.into(), decode_form_value(value)));
        let fields: BTreeMap<_, _> = fields.collect();
        record_line(
            "--received",
            json!({ "http": method, "path": path, "headers": headers, "fields": fields, "body": json }),
        );
        Some(Self { method: method.into(), path: path.into(), fields, headers, json, stream })
    }

    pub fn get_field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    pub fn get_header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// Writes a response. `headers` must consist of complete, CRLF-terminated lines.
    pub fn send_response(&self, status: u16, headers: &str, body: impl std::fmt::Display) {
        let response = format!("HTTP/1.1 {status} -\r\nconnection: close\r\n{headers}\r\n{body}");
        let _ = (&self.stream).write_all(response.as_bytes());
    }

    pub fn send_json(&self, status: u16, body: Value) {
        self.send_response(status, "content-type: application/json\r\n", body);
    }

    fn start_event_stream(&self, headers: &str) -> Sink {
        self.send_response(200, &format!("content-type: text/event-stream\r\n{headers}"), ": open\n\n");
        let stream = Mutex::new(self.stream.try_clone().unwrap());
        Arc::new(move |message| {
            _ = stream.lock().unwrap().write_all(format!("data: {message}\n\n").as_bytes())
        })
    }
}

impl HttpServer {
    fn route_request(&self, request: &Request) {
        if let Some(fault) = request.path.strip_prefix("/fault/") {
            match fault {
                "forget" => self.sessions.lock().unwrap().fill(None),
                "hang-up" | "bad-gateway" => self.faults.lock().unwrap().push(fault.into()),
                _ => self.auth_server.lock().unwrap().inject_fault(fault),
            }
            return request.send_response(200, "", "");
        }
        match (request.method.as_str(), request.path.as_str()) {
            (_, "/moved") => {
                request.send_response(307, &format!("location: {}\r\n", request.get_field("to")), "")
            }
            _ if self.auth_server.lock().unwrap().intercept_request(request) => {}
            ("POST", "/mcp") => self.handle_post(request),
            ("DELETE", "/mcp") => request.send_response(200, "", ""),
            ("GET", "/sse") => {
                let id = self.open_session(Some(request.start_event_stream("")));
                let _ = write!(
                    &request.stream,
                    "event: endpoint\ndata: {}/messages?session={id}\n\n",
                    request.get_field("base")
                );
            }
            ("POST", "/messages") => {
                let Some(session) = self.get_session(request.get_field("session")) else {
                    return request.send_response(404, "", "");
                };
                request.send_response(202, "content-length: 0\r\n", "");
                session.server.handle_message(&request.json, &session.stream.unwrap());
            }
            (_, "/mcp" | "/sse") => request.send_response(405, "", ""),
            _ => request.send_response(404, "", "<html>Not found</html>"),
        }
    }

    fn open_session(&self, stream: Option<Sink>) -> usize {
        let mut sessions = self.sessions.lock().unwrap();
        sessions.push(Some(Session { server: Arc::default(), stream }));
        sessions.len() - 1
    }

    fn get_session(&self, id: &str) -> Option<Session> {
        self.sessions.lock().unwrap().get(id.parse::<usize>().ok()?)?.clone()
    }

    fn handle_post(&self, request: &Request) {
        let message = &request.json;
        let id = match message["method"] == "initialize" {
            true => self.open_session(None).to_string(),
            false => request.get_header("mcp-session-id").into(),
        };
        let (server, headers) = match self.get_session(&id) {
            _ if has_flag("--stateless") && message["method"] == "server/discover" => std::process::exit(1),
            _ if is_modern() || has_flag("--stateless") => (self.stateless.clone(), String::new()),
            Some(session) => (session.server, format!("mcp-session-id: {id}\r\n")),
            None if has_flag("--deaf") => return request.send_response(202, "", ""),
            None => return request.send_response(if id.is_empty() { 400 } else { 404 }, "", ""),
        };
        let null_sink: Sink = Arc::new(|_| {});
        if message["id"].is_null() || message["method"].is_null() {
            server.handle_message(message, &null_sink);
            return request.send_response(202, "", "");
        }
        if message["method"] == "tools/call"
            && let Some(fault) = self.faults.lock().unwrap().pop()
        {
            server.handle_message(message, &null_sink);
            return if fault == "bad-gateway" {
                request.send_response(502, "", "")
            };
        }
        if !has_flag("--json") {
            return server.handle_message(message, &request.start_event_stream(&headers));
        }
        request.send_response(200, &format!("content-type: application/json\r\n{headers}"), "");
        let stream = request.stream.try_clone().unwrap();
        let write_message =
            move |message: &dyn std::fmt::Display| _ = (&stream).write_all(message.to_string().as_bytes());
        server.handle_message(message, &(Arc::new(write_message) as Sink));
    }
}
