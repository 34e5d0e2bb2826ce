// The types that the page exchanges with the server, limited to the fields that it uses. They are defined in
// `src/wire.rs`, `src/markdown/` and the `tenon-protocol` crate.

/**
 * @typedef {{ text: string, status: "pending" | "active" | "done" }} Todo
 * @typedef {{ type: "diff", path: string, unified: string } | { type: "todos", items: Todo[] }} ToolDisplay
 * @typedef {{ content: { text: string }[], is_error: boolean, detail?: ToolDisplay }} ToolOutput
 * @typedef {[name: string, value: string][]} ToolArguments
 * @typedef {{ name: string, description: string, hint: string }} MenuItem
 * @typedef {{ title: string, rows: PanelRow[], picker: boolean }} Panel
 * @typedef {{ title: string, body: string, input: QuestionInput }} Question
 * @typedef {{ status: "done" | "interrupted" } | { status: "failed", error: string }} TurnOutcome
 */

/**
 * @typedef {string | MarkdownElement} MarkdownNode
 * @typedef {{ children: MarkdownNode[] } & (
 *   | { type: "paragraph" | "heading" | "block_quote" | "code_block" | "rule" | "item" | "table_row" }
 *   | { type: "emphasis" | "strong" | "strikethrough" | "code" }
 *   | { type: "table" }
 *   | { type: "list", start: number | null }
 *   | { type: "table_cell", is_header: boolean, alignment: string }
 *   | { type: "link", url: string }
 * )} MarkdownElement
 * @typedef {{ type: "replace", start_index: number, nodes: MarkdownNode[] }
 *   | { type: "append", text: string }} StreamUpdate
 */

/**
 * @typedef {object} ApprovalRequest
 * @property {string} tool
 * @property {ToolArguments} input
 * @property {string} reason
 * @property {string[]} rules
 * @property {boolean} in_script
 * @property {ToolDisplay | null} preview
 */

/**
 * @typedef {{ kind: "choice", options: string[] }
 *   | { kind: "text", secret: boolean }
 *   | { kind: "form", schema: Schema }} QuestionInput
 */

/**
 * The subset of JSON Schema that MCP allows in a form.
 * @typedef {object} Schema
 * @property {string} [type]
 * @property {string} [title]
 * @property {string} [description]
 * @property {unknown} [default]
 * @property {unknown} [const]
 * @property {unknown[]} [enum]
 * @property {string[]} [enumNames]
 * @property {Schema[]} [oneOf]
 * @property {Schema[]} [anyOf]
 * @property {Schema} [items]
 * @property {number} [minimum]
 * @property {number} [maximum]
 * @property {Record<string, Schema>} [properties]
 * @property {string[]} [required]
 */

/**
 * @typedef {object} PanelRow
 * @property {string} label
 * @property {string} summary
 * @property {"plain" | "success" | "muted" | "error"} style
 * @property {string} details
 * @property {{ label: string, command: string }[]} actions
 */

/**
 * @typedef {object} SessionStatus
 * @property {string} model
 * @property {string} mode
 * @property {string[]} modes
 * @property {number} context_tokens
 * @property {number} context_window
 * @property {{ name: string, state: string }[]} unhealthy_servers
 */

/**
 * @typedef {{ type: "prompt" | "reasoning_delta" | "warning" | "queued", text: string }
 *   | { type: "reply" | "info", nodes: MarkdownNode[] }
 *   | { type: "busy", request: number }
 *   | { type: "idle" | "awake" | "compacting" | "cleared" | "exited" }
 *   | { type: "retrying", reason: string, attempt: number }
 *   | { type: "waking", elapsed_ms: number }
 *   | { type: "call_started", id: string, parent?: string, tool: string, summary: string, input: ToolArguments }
 *   | { type: "call_progress", id: string, text: string }
 *   | { type: "call_finished", id: string, output: ToolOutput }
 *   | { type: "compacted", tokens_before: number, tokens_after: number }
 *   | { type: "turn_ended", outcome: TurnOutcome }
 *   | { type: "approval_requested", id: number, approval: ApprovalRequest }
 *   | { type: "question_asked", id: number, question: Question }
 *   | { type: "question_closed", id: number }
 *   | { type: "status", status: SessionStatus }
 *   | { type: "menu", items: MenuItem[] }} SessionEvent
 */

/**
 * @typedef {{ type: "submit", text: string }
 *   | { type: "interrupt", request: number }
 *   | { type: "prepare_for_prompt" | "refresh_menu" }
 *   | { type: "set_mode", mode: string }
 *   | { type: "approve", id: number, decision: object }
 *   | { type: "answer", id: number, answer: object }} SessionRequest
 */

/**
 * @typedef {{ type: "markdown", nodes: MarkdownNode[] }
 *   | { type: "verbatim" | "warning", text: string }
 *   | { type: "display", display: ToolDisplay }
 *   | { type: "panel", panel: Panel }} OutputBlock
 * @typedef {{ type: "done" }
 *   | { type: "output", blocks: OutputBlock[] }
 *   | { type: "undone", report: string, prompt: string }
 *   | { type: "error", code: string, message: string }} RequestResult
 */

/**
 * @typedef {{ type: "hello", project_name: string }
 *   | { type: "event", sequence: number, event: SessionEvent }
 *   | { type: "partial_reply", sequence: number, update: StreamUpdate }
 *   | { type: "response", sequence: number, idempotency_key: string | null, result: RequestResult }
 *   | { type: "heartbeat" }
 *   | { type: "end", reason: "revoked" | "stopped" }} FeedMessage
 * @typedef {{ type: "waiting", verification_code: string }
 *   | { type: "paired", device_key: string, token: string }
 *   | { type: "refused", reason: string }} PairingMessage
 */

export {};
