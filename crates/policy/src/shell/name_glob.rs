//! Matches file names as bash globs do.

use glob::Pattern;

/// Compiles a shell glob for one path component. Returns `None` if it cannot be matched as bash would.
pub fn compile_name_glob(pattern: &str) -> Option<Pattern> {
    let mut pattern = pattern.replace("[^", "[!");
    while pattern.contains("**") {
        pattern = pattern.replace("**", "*");
    }
    let is_supported =
        pattern.len() < 256 && !["[:", "[=", "[.", "\\"].iter().any(|form| pattern.contains(form));
    is_supported.then(|| Pattern::new(&pattern).ok()).flatten()
}
