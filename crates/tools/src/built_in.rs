//! One declaration per built-in tool.

use crate::{
    CallDisplay, ClaudeAliases, DeclaredEffect, EffectKind, ExternalAccess, SubagentAccess, ToolCategory,
    ToolDeclaration, ToolId, arguments::*, schema::build_schema,
};

/// All built-in tools, in the order in which they are declared to models.
pub const BUILT_IN_TOOLS: &[ToolDeclaration] = &[
    READ,
    WRITE,
    EDIT,
    SHELL,
    JOB,
    GREP,
    GLOB,
    FETCH,
    TODOS,
    SKILL,
    TASK,
    SEARCH_TOOLS,
    CALL_TOOL,
    RUN_SCRIPT,
];

/// Returns the built-in tool called `name`.
pub fn find_tool(name: &str) -> Option<&'static ToolDeclaration> {
    BUILT_IN_TOOLS.iter().find(|tool| tool.name == name)
}

/// Returns the built-in tool that Claude Code calls `claude_name`.
pub fn find_tool_by_claude_name(claude_name: &str) -> Option<&'static ToolDeclaration> {
    BUILT_IN_TOOLS.iter().find(|tool| tool.claude.names.contains(&claude_name))
}

impl EffectKind {
    /// Returns the tool whose rules cover every effect of this kind: `read(PATH)` also applies to `grep`.
    pub const fn rule_tool(self) -> &'static ToolDeclaration {
        match self {
            Self::Read => &READ,
            Self::Edit => &EDIT,
            Self::Shell => &SHELL,
            Self::Fetch => &FETCH,
        }
    }
}

pub const READ: ToolDeclaration = ToolDeclaration {
    id: ToolId::Read,
    name: "read",
    description: "Read a text file, with line numbers, or an image. offset is the first line.",
    build_schema: build_schema::<ReadArguments>,
    effect: Some(DeclaredEffect { kind: EffectKind::Read, argument: "path" }),
    is_read_only: true,
    is_parallel_safe: true,
    subagent_access: SubagentAccess::IfListed,
    external_access: ExternalAccess::Never,
    claude: ClaudeAliases { names: &["Read"], arguments: &[("path", "file_path")] },
    display: CallDisplay {
        label: "Read",
        category: ToolCategory::Read,
        main_argument: Some("path"),
        code_language: None,
    },
};

pub const WRITE: ToolDeclaration = ToolDeclaration {
    id: ToolId::Write,
    name: "write",
    description: "Create a file, or replace all of one that you have read.",
    build_schema: build_schema::<WriteArguments>,
    effect: Some(DeclaredEffect { kind: EffectKind::Edit, argument: "path" }),
    is_read_only: false,
    is_parallel_safe: false,
    subagent_access: SubagentAccess::IfListed,
    external_access: ExternalAccess::Never,
    claude: ClaudeAliases { names: &["Write"], arguments: &[("path", "file_path")] },
    display: CallDisplay {
        label: "Write",
        category: ToolCategory::Edit,
        main_argument: Some("path"),
        code_language: None,
    },
};

pub const EDIT: ToolDeclaration = ToolDeclaration {
    id: ToolId::Edit,
    name: "edit",
    description: "Replace exact text in a file. old_string, without line numbers, must occur \
        once unless replace_all is set.",
    build_schema: build_schema::<EditArguments>,
    effect: Some(DeclaredEffect { kind: EffectKind::Edit, argument: "path" }),
    is_read_only: false,
    is_parallel_safe: false,
    subagent_access: SubagentAccess::IfListed,
    external_access: ExternalAccess::Never,
    claude: ClaudeAliases { names: &["Edit", "MultiEdit"], arguments: &[("path", "file_path")] },
    display: CallDisplay {
        label: "Edit",
        category: ToolCategory::Edit,
        main_argument: Some("path"),
        code_language: None,
    },
};

pub const SHELL: ToolDeclaration = ToolDeclaration {
    id: ToolId::Shell,
    name: "shell",
    description: "Run a bash command. Each starts anew in the working directory, with no TTY. \
        timeout is in seconds (default 120). background returns a job id at once, for servers and long runs. \
        Set outside_sandbox only when a result says to.",
    build_schema: build_schema::<ShellArguments>,
    effect: Some(DeclaredEffect { kind: EffectKind::Shell, argument: "command" }),
    is_read_only: false,
    is_parallel_safe: false,
    subagent_access: SubagentAccess::IfListed,
    external_access: ExternalAccess::Never,
    claude: ClaudeAliases {
        names: &["Bash"],
        arguments: &[
            (ShellArguments::BACKGROUND, "run_in_background"),
            (ShellArguments::OUTSIDE_SANDBOX, "dangerouslyDisableSandbox"),
        ],
    },
    display: CallDisplay {
        label: "Shell",
        category: ToolCategory::Execute,
        main_argument: Some("command"),
        code_language: Some("bash"),
    },
};

pub const JOB: ToolDeclaration = ToolDeclaration {
    id: ToolId::Job,
    name: "job",
    description: "Get the new output of a background command, or stop it.",
    build_schema: build_schema::<JobArguments>,
    effect: None,
    is_read_only: false,
    is_parallel_safe: false,
    subagent_access: SubagentAccess::WithTool(SHELL.name),
    external_access: ExternalAccess::Never,
    claude: ClaudeAliases { names: &["BashOutput", "KillShell"], arguments: &[] },
    display: CallDisplay {
        label: "Job",
        category: ToolCategory::Execute,
        main_argument: None,
        code_language: None,
    },
};

pub const GREP: ToolDeclaration = ToolDeclaration {
    id: ToolId::Grep,
    name: "grep",
    description: "Search files for a regular expression. glob filters the files; context adds lines \
        around each match. Skips ignored files.",
    build_schema: build_schema::<GrepArguments>,
    effect: Some(DeclaredEffect { kind: EffectKind::Read, argument: "path" }),
    is_read_only: true,
    is_parallel_safe: true,
    subagent_access: SubagentAccess::IfListed,
    external_access: ExternalAccess::Never,
    claude: ClaudeAliases { names: &["Grep"], arguments: &[("ignore_case", "-i"), ("context", "-C")] },
    display: CallDisplay {
        label: "Grep",
        category: ToolCategory::Search,
        main_argument: Some("pattern"),
        code_language: None,
    },
};

pub const GLOB: ToolDeclaration = ToolDeclaration {
    id: ToolId::Glob,
    name: "glob",
    description: "List files that match a pattern such as *.rs or src/**/mod.rs. Skips ignored files.",
    build_schema: build_schema::<GlobArguments>,
    effect: Some(DeclaredEffect { kind: EffectKind::Read, argument: "path" }),
    is_read_only: true,
    is_parallel_safe: true,
    subagent_access: SubagentAccess::IfListed,
    external_access: ExternalAccess::Never,
    claude: ClaudeAliases { names: &["Glob", "LS"], arguments: &[] },
    display: CallDisplay {
        label: "Glob",
        category: ToolCategory::Search,
        main_argument: Some("pattern"),
        code_language: None,
    },
};

pub const FETCH: ToolDeclaration = ToolDeclaration {
    id: ToolId::Fetch,
    name: "fetch",
    description: "Get a web page as Markdown.",
    build_schema: build_schema::<FetchArguments>,
    effect: Some(DeclaredEffect { kind: EffectKind::Fetch, argument: "url" }),
    is_read_only: true,
    is_parallel_safe: true,
    subagent_access: SubagentAccess::IfListed,
    external_access: ExternalAccess::Never,
    claude: ClaudeAliases { names: &["WebFetch"], arguments: &[] },
    display: CallDisplay {
        label: "Fetch",
        category: ToolCategory::Fetch,
        main_argument: Some("url"),
        code_language: None,
    },
};

pub const TODOS: ToolDeclaration = ToolDeclaration {
    id: ToolId::Todos,
    name: "todos",
    description: "Show the user your plan for work of several steps. Send the whole list each time.",
    build_schema: build_schema::<TodosArguments>,
    effect: None,
    is_read_only: false,
    is_parallel_safe: false,
    subagent_access: SubagentAccess::IfListed,
    external_access: ExternalAccess::Never,
    claude: ClaudeAliases { names: &["TodoWrite"], arguments: &[("items", "todos")] },
    display: CallDisplay {
        label: "Todos",
        category: ToolCategory::Think,
        main_argument: None,
        code_language: None,
    },
};

pub const SKILL: ToolDeclaration = ToolDeclaration {
    id: ToolId::Skill,
    name: "skill",
    description: "Load a skill's instructions by name, before doing what it is for.",
    build_schema: build_schema::<SkillArguments>,
    effect: None,
    is_read_only: true,
    is_parallel_safe: false,
    subagent_access: SubagentAccess::IfListed,
    external_access: ExternalAccess::Served,
    claude: ClaudeAliases { names: &["Skill"], arguments: &[("name", "skill")] },
    display: CallDisplay {
        label: "Skill",
        category: ToolCategory::Read,
        main_argument: Some("name"),
        code_language: None,
    },
};

pub const TASK: ToolDeclaration = ToolDeclaration {
    id: ToolId::Task,
    name: "task",
    description: "Hand a self-contained job, such as a wide search, to a subagent. It sees only \
        your prompt, and you see only its answer. Several run in parallel.",
    build_schema: build_schema::<TaskArguments>,
    effect: None,
    is_read_only: false,
    is_parallel_safe: true,
    subagent_access: SubagentAccess::Never,
    external_access: ExternalAccess::Never,
    claude: ClaudeAliases { names: &["Task", "Agent"], arguments: &[("agent", "subagent_type")] },
    display: CallDisplay {
        label: "Task",
        category: ToolCategory::Think,
        main_argument: Some("prompt"),
        code_language: None,
    },
};

pub const SEARCH_TOOLS: ToolDeclaration = ToolDeclaration {
    id: ToolId::SearchTools,
    name: "search_tools",
    description: "Find MCP tools by keywords or exact names. Returns their TypeScript signatures.",
    build_schema: build_schema::<SearchToolsArguments>,
    effect: None,
    is_read_only: true,
    is_parallel_safe: true,
    subagent_access: SubagentAccess::WithMcpTools,
    external_access: ExternalAccess::Served,
    claude: ClaudeAliases { names: &["ToolSearch"], arguments: &[] },
    display: CallDisplay {
        label: "Search tools",
        category: ToolCategory::Search,
        main_argument: Some("query"),
        code_language: None,
    },
};

pub const CALL_TOOL: ToolDeclaration = ToolDeclaration {
    id: ToolId::CallTool,
    name: "call_tool",
    description: "Call one MCP tool that search_tools found. For several calls or big results, use run_script.",
    build_schema: build_schema::<CallToolArguments>,
    effect: None,
    is_read_only: false,
    is_parallel_safe: false,
    subagent_access: SubagentAccess::WithMcpTools,
    external_access: ExternalAccess::Served,
    claude: ClaudeAliases { names: &[], arguments: &[] },
    display: CallDisplay {
        label: "Call tool",
        category: ToolCategory::Other,
        main_argument: None,
        code_language: None,
    },
};

/// Expands to the description of `run_script`. External agents' scripts cannot call built-in tools, so their
/// description has no `$built_in_example`.
macro_rules! run_script_description {
    ($built_in_example:literal) => {
        concat!(
            "Run TypeScript that calls tools: `await tools.SERVER.TOOL({...})`",
            $built_in_example,
            ". Top-level await and return, and Promise.all, work; imports do not. \
            JSON results come parsed; errors throw. You see only what it logs or returns, so filter there. \
            Servers with resources also have list_resources() and read_resource({uri})."
        )
    };
}

pub const RUN_SCRIPT: ToolDeclaration = ToolDeclaration {
    id: ToolId::RunScript,
    name: "run_script",
    description: run_script_description!(", `await builtin.read({path})`"),
    build_schema: build_schema::<RunScriptArguments>,
    effect: None,
    is_read_only: false,
    is_parallel_safe: false,
    subagent_access: SubagentAccess::WithMcpTools,
    external_access: ExternalAccess::ServedAs { description: run_script_description!("") },
    claude: ClaudeAliases { names: &[], arguments: &[] },
    display: CallDisplay {
        label: "Script",
        category: ToolCategory::Execute,
        main_argument: Some("code"),
        code_language: Some("ts"),
    },
};
