//! A minimal HTTP/1.1 server connection, with control over each write and over how the connection closes.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    thread,
    time::Duration,
};

use crate::{Api, Request};

pub struct Connection {
    stream: BufReader<TcpStream>,
    index: usize,
}

impl Connection {
    pub fn new(stream: TcpStream, index: usize) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self { stream: BufReader::new(stream), index })
    }

    pub fn read_request(&mut self, api: Api) -> io::Result<Request> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if self.stream.read_until(b'\n', &mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).map_err(io::Error::other)?;
        let to_pair = |header: &httparse::Header| {
            (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into())
        };
        let headers: BTreeMap<String, String> = parsed.headers.iter().map(to_pair).collect();
        let mut body =
            vec![0; headers.get("content-length").and_then(|length| length.parse().ok()).unwrap_or(0)];
        self.stream.read_exact(&mut body)?;
        let json = serde_json::from_slice(&body).unwrap_or_default();
        let path = parsed.path.unwrap_or_default().into();
        Ok(Request { api, path, headers, body, json, connection_index: self.index })
    }

    fn format_response_head(
        status: u16,
        content_type: &str,
        framing: &str,
        headers: &[(String, String)],
    ) -> String {
        let mut all_headers = BTreeMap::from([("content-type".to_owned(), content_type)]);
        all_headers.extend(headers.iter().map(|(name, value)| (name.to_lowercase(), value.as_str())));
        let lines: String = all_headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        format!("HTTP/1.1 {status} Mock\r\n{lines}{framing}\r\n\r\n")
    }

    pub fn send_response(&mut self, status: u16, headers: &[(String, String)], body: &str) -> io::Result<()> {
        let head = Self::format_response_head(
            status,
            "application/json",
            &format!("content-length: {}", body.len()),
            headers,
        );
        self.stream.get_mut().write_all((head + body).as_bytes())
    }

    /// Writes each of `chunks` separately. The terminating chunk is sent only if `finish` is `true`.
    pub fn send_chunked_response<'a>(
        &mut self,
        headers: &[(String, String)],
        chunks: impl Iterator<Item = &'a [u8]>,
        chunk_delay: Duration,
        finish: bool,
    ) -> io::Result<()> {
        let stream = self.stream.get_mut();
        let mut pending_bytes =
            Self::format_response_head(200, "text/event-stream", "transfer-encoding: chunked", headers)
                .into_bytes();
        for chunk in chunks {
            stream.write_all(&pending_bytes)?;
            thread::sleep(chunk_delay);
            pending_bytes = [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat();
        }
        if finish {
            pending_bytes.extend(b"0\r\n\r\n");
        }
        stream.write_all(&pending_bytes)
    }

    pub fn wait_for_disconnect(&mut self) -> io::Result<()> {
        io::copy(&mut self.stream, &mut io::sink()).map(drop)
    }
}
