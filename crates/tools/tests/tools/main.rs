mod declarations;
mod name_literals;
