//! The numbered messages of a session, and the rules for which of them a client can still read.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use tenon_protocol::{Event, QuestionId, SessionMessage};

/// How many messages a client that connects late can still read.
const MAX_RETAINED_MESSAGES: usize = 50_000;

/// How long the log keeps a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retention {
    /// Until a later event supersedes it. A client that is slow or connects late skips superseded events,
    /// such as the deltas of a finished reply, and reaches the same state as one that read everything.
    UntilSuperseded,
    /// Until it is read. For a session with exactly one client, which then misses no event.
    UntilRead,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClientKind {
    /// Runs on this machine on behalf of the user: the terminal, an editor or `-p`.
    Local,
    /// A paired device.
    Remote,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ClientId {
    pub number: u64,
    pub kind: ClientKind,
}

/// The clients that may read a message.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Audience {
    All,
    Local,
    Client(ClientId),
}

impl Audience {
    fn contains(self, client: ClientId) -> bool {
        match self {
            Self::All => true,
            Self::Local => client.kind == ClientKind::Local,
            Self::Client(recipient) => recipient == client,
        }
    }
}

/// A group of events that one later event supersedes.
#[derive(PartialEq, Eq, Hash)]
enum TransientGroup {
    ReplyDeltas,
    /// By tool call id.
    CallProgress(String),
    Question(QuestionId),
    ColdStart,
    Status,
    Menu,
    Notification,
}

pub(crate) struct MessageLog {
    retention: Retention,
    messages: BTreeMap<u64, (Audience, Arc<SessionMessage>)>,
    last_sequence: u64,
    /// The sequence numbers of the events that can still be superseded.
    transient_events: HashMap<TransientGroup, Vec<u64>>,
}

impl MessageLog {
    pub fn new(retention: Retention) -> Self {
        Self { retention, messages: BTreeMap::new(), last_sequence: 0, transient_events: HashMap::new() }
    }

    pub fn last_sequence(&self) -> u64 {
        self.last_sequence
    }

    pub fn append(&mut self, audience: Audience, message: SessionMessage) {
        self.last_sequence += 1;
        if self.retention == Retention::UntilSuperseded {
            if let SessionMessage::Event { event } = &message {
                self.remove_superseded(event);
            }
            if self.messages.len() >= MAX_RETAINED_MESSAGES {
                self.messages.pop_first();
            }
        }
        self.messages.insert(self.last_sequence, (audience, Arc::new(message)));
    }

    /// The first message for `client` whose sequence number is greater than `cursor`.
    pub fn read_after(&mut self, cursor: u64, client: ClientId) -> Option<(u64, Arc<SessionMessage>)> {
        let mut unread = self.messages.range(cursor.saturating_add(1)..);
        let (&sequence, (_, message)) = unread.find(|(_, (audience, _))| audience.contains(client))?;
        let message = message.clone();
        if self.retention == Retention::UntilRead {
            self.messages.remove(&sequence);
        }
        Some((sequence, message))
    }

    /// Removes the events that `event` supersedes, and registers `event` if it is transient itself.
    fn remove_superseded(&mut self, event: &Event) {
        use TransientGroup as Group;
        let (superseded_group, own_group) = match event {
            Event::TextDelta { .. } | Event::ReasoningDelta { .. } => (None, Some(Group::ReplyDeltas)),
            Event::Reply { .. } | Event::Retrying { .. } => (Some(Group::ReplyDeltas), None),
            Event::CallProgress { id, .. } => (None, Some(Group::CallProgress(id.clone()))),
            Event::CallFinished { id, .. } => (Some(Group::CallProgress(id.clone())), None),
            Event::ApprovalRequested { id, .. } | Event::QuestionAsked { id, .. } => {
                (None, Some(Group::Question(*id)))
            }
            Event::QuestionClosed { id } => (Some(Group::Question(*id)), None),
            Event::Waking { .. } => (Some(Group::ColdStart), Some(Group::ColdStart)),
            Event::Status { .. } => (Some(Group::Status), Some(Group::Status)),
            Event::Menu { .. } => (Some(Group::Menu), Some(Group::Menu)),
            Event::Notify { .. } => (None, Some(Group::Notification)),
            Event::Busy { .. } => (Some(Group::Notification), None),
            Event::TurnEnded { .. } => {
                // The partial text of an interrupted reply stays in the transcript.
                self.transient_events.remove(&Group::ReplyDeltas);
                return;
            }
            Event::Cleared => return self.remove_transcript(),
            _ => return,
        };
        for sequence in
            superseded_group.and_then(|group| self.transient_events.remove(&group)).unwrap_or_default()
        {
            self.messages.remove(&sequence);
        }
        if let Some(group) = own_group {
            self.transient_events.entry(group).or_default().push(self.last_sequence);
        }
    }

    /// Keeps the status, the menu and the open questions. Also keeps what a disconnected client may still
    /// be waiting for: responses, and the closing of a question that it is showing.
    fn remove_transcript(&mut self) {
        use TransientGroup as Group;
        self.transient_events
            .retain(|group, _| matches!(group, Group::Status | Group::Menu | Group::Question(_)));
        let current: Vec<_> = self.transient_events.values().flatten().collect();
        self.messages.retain(|sequence, (_, message)| match &**message {
            SessionMessage::Response { .. }
            | SessionMessage::Event { event: Event::QuestionClosed { .. } } => true,
            SessionMessage::Event { .. } => current.contains(&sequence),
        });
    }
}
