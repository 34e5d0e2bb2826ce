//! Semantic text styles, and the palette that converts them to escape sequences at output time.

/// The semantic role of a foreground color.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColorRole {
    Plain,
    Muted,
    Accent,
    Success,
    Error,
    Warning,
    Keyword,
    Function,
}

/// The semantic background of a line.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Background {
    #[default]
    None,
    /// User prompts, the editor and dialogs.
    Highlight,
    Added,
    Removed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Style {
    role: ColorRole,
    /// Bit set of the enabled SGR attributes, indexed by SGR parameter number.
    attributes: u16,
}

impl Style {
    pub const PLAIN: Self = Self::from_role(ColorRole::Plain);
    pub const BOLD: Self = Self::PLAIN.bold();
    pub const MUTED: Self = Self::from_role(ColorRole::Muted);
    pub const ACCENT: Self = Self::from_role(ColorRole::Accent);
    pub const SUCCESS: Self = Self::from_role(ColorRole::Success);
    pub const ERROR: Self = Self::from_role(ColorRole::Error);
    pub const WARNING: Self = Self::from_role(ColorRole::Warning);

    pub const fn from_role(role: ColorRole) -> Self {
        Self { role, attributes: 0 }
    }

    pub const fn with_role(self, role: ColorRole) -> Self {
        Self { role, ..self }
    }

    const fn with_attribute(self, attribute: u8) -> Self {
        Self { attributes: self.attributes | 1 << attribute, ..self }
    }

    pub const fn bold(self) -> Self {
        self.with_attribute(1)
    }

    pub const fn italic(self) -> Self {
        self.with_attribute(3)
    }

    pub const fn underline(self) -> Self {
        self.with_attribute(4)
    }

    pub const fn reverse(self) -> Self {
        self.with_attribute(7)
    }

    pub const fn strikethrough(self) -> Self {
        self.with_attribute(9)
    }
}

/// The terminal's color capabilities. Color roles map to its 16 ANSI colors, which the user's theme matches
/// to the background. Line backgrounds are blended from the terminal's background color, so they are
/// unavailable until the terminal reports it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Palette {
    pub use_color: bool,
    pub true_color: bool,
    pub background: Option<[u8; 3]>,
}

impl Palette {
    pub fn from_environment() -> Self {
        let read_env = |name| std::env::var(name).unwrap_or_default();
        Self {
            use_color: read_env("NO_COLOR").is_empty(),
            true_color: matches!(read_env("COLORTERM").as_str(), "truecolor" | "24bit"),
            background: None,
        }
    }

    pub fn supports_backgrounds(&self) -> bool {
        self.use_color && self.background.is_some()
    }

    /// Appends to `out` the SGR sequence that resets all attributes and then applies `style`.
    pub fn write_style(&self, style: Style, line_background: Background, out: &mut String) {
        out.push_str("\x1b[0");
        for attribute in (1..=9).filter(|attribute| style.attributes >> attribute & 1 == 1) {
            out.extend([';', char::from(b'0' + attribute)]);
        }
        let background = self.background.filter(|_| self.use_color);
        let is_light = background.is_some_and(|rgb| rgb.map(u32::from).iter().sum::<u32>() > 384);
        let background_sgr =
            background.and_then(|background| self.blend_background(line_background, background, is_light));
        let role = match (line_background, &background_sgr) {
            (Background::Added, None) => ColorRole::Success,
            (Background::Removed, None) => ColorRole::Error,
            _ => style.role,
        };
        out.push_str(match (role, is_light) {
            // Some terminals render faint text darker, which looks bolder on a light background.
            (ColorRole::Muted, true) => ";38;5;243",
            (ColorRole::Muted, false) => ";2",
            _ if !self.use_color => "",
            (ColorRole::Plain, _) => "",
            (ColorRole::Error, false) => ";91",
            (ColorRole::Keyword, false) => ";95",
            (ColorRole::Error, true) => ";31",
            (ColorRole::Keyword, true) => ";35",
            (ColorRole::Success, false) => ";32",
            (ColorRole::Warning, false) => ";33",
            (ColorRole::Accent, false) => ";36",
            (ColorRole::Function, false) => ";94",
            // In most themes, green, yellow and cyan have too little contrast on a light background.
            (ColorRole::Success, true) => ";38;5;28",
            (ColorRole::Warning, true) => ";38;5;130",
            (ColorRole::Accent, true) => ";38;5;30",
            (ColorRole::Function, true) => ";34",
        });
        out.extend(background_sgr);
        out.push('m');
    }

    fn blend_background(
        &self,
        line_background: Background,
        background: [u8; 3],
        is_light: bool,
    ) -> Option<String> {
        let (rgb, percent, dark_index, light_index) = match line_background {
            Background::None => return None,
            Background::Highlight => ([128, 128, 136], 14, Some(236), 255),
            // The darkest green and red of the 256-color palette are too saturated behind code.
            Background::Added => ([46, 180, 80], 17, None, 194),
            Background::Removed => ([240, 70, 70], 17, None, 224),
        };
        let blend = |channel: usize| {
            (u32::from(background[channel]) * (100 - percent) + rgb[channel] * percent) / 100
        };
        Some(match self.true_color {
            true => format!(";48;2;{};{};{}", blend(0), blend(1), blend(2)),
            false => format!(";48;5;{}", if is_light { light_index } else { dark_index? }),
        })
    }
}
