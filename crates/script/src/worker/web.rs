//! The native functions that `js/web.js` uses.

use std::collections::HashMap;

use rquickjs::{Ctx, Exception, Function, Object, Result, String as JsString, TypedArray};
use url::{Url, form_urlencoded, quirks};

pub fn create_natives<'js>(ctx: &Ctx<'js>) -> Result<Object<'js>> {
    let natives = Object::new(ctx.clone())?;
    natives.set("encode", Function::new(ctx.clone(), encode_utf8))?;
    natives.set("decode", Function::new(ctx.clone(), decode_utf8))?;
    natives.set("parseUrl", Function::new(ctx.clone(), parse_url))?;
    natives.set("changeUrl", Function::new(ctx.clone(), set_url_component))?;
    natives.set("parseQuery", Function::new(ctx.clone(), parse_query))?;
    natives.set("formatQuery", Function::new(ctx.clone(), format_query))?;
    Ok(natives)
}

fn encode_utf8<'js>(ctx: Ctx<'js>, text: JsString<'js>) -> Result<TypedArray<'js, u8>> {
    TypedArray::new_copy(ctx, text.to_cstring()?.as_bytes())
}

#[expect(unsafe_code, reason = "rquickjs has no safe view of a typed array")]
fn decode_utf8<'js>(ctx: Ctx<'js>, bytes: TypedArray<'js, u8>, fatal: bool) -> Result<String> {
    // SAFETY: no JavaScript runs while the bytes are borrowed, so nothing can change or free them.
    let bytes = unsafe { bytes.as_bytes() }.unwrap_or_default().to_vec();
    if fatal && str::from_utf8(&bytes).is_err() {
        return Err(Exception::throw_type(&ctx, "The data is not valid UTF-8"));
    }
    Ok(String::from_utf8_lossy_owned(bytes))
}

type UrlComponents = HashMap<&'static str, String>;

fn parse_url(input: String, base: Option<String>) -> Option<UrlComponents> {
    let url = base.map_or_else(|| Url::parse(&input), |base| Url::parse(&base)?.join(&input));
    url.ok().as_ref().map(get_url_components)
}

/// Sets `component` of the URL `href`. As in the WHATWG URL API, an invalid `value` changes nothing.
fn set_url_component(href: String, component: String, value: String) -> Option<UrlComponents> {
    let mut url = Url::parse(&href).ok()?;
    match component.as_str() {
        "href" => url = Url::parse(&value).ok()?,
        "protocol" => quirks::set_protocol(&mut url, &value).ok()?,
        "username" => quirks::set_username(&mut url, &value).ok()?,
        "password" => quirks::set_password(&mut url, &value).ok()?,
        "host" => quirks::set_host(&mut url, &value).ok()?,
        "hostname" => quirks::set_hostname(&mut url, &value).ok()?,
        "port" => quirks::set_port(&mut url, &value).ok()?,
        "pathname" => quirks::set_pathname(&mut url, &value),
        "search" => quirks::set_search(&mut url, &value),
        "hash" => quirks::set_hash(&mut url, &value),
        _ => return None,
    }
    Some(get_url_components(&url))
}

fn get_url_components(url: &Url) -> UrlComponents {
    let components = [
        ("href", quirks::href(url)),
        ("origin", &quirks::origin(url)),
        ("protocol", quirks::protocol(url)),
        ("username", quirks::username(url)),
        ("password", quirks::password(url)),
        ("host", quirks::host(url)),
        ("hostname", quirks::hostname(url)),
        ("port", quirks::port(url)),
        ("pathname", quirks::pathname(url)),
        ("search", quirks::search(url)),
        ("hash", quirks::hash(url)),
    ];
    components.into_iter().map(|(name, value)| (name, value.into())).collect()
}

fn parse_query(query: String) -> Vec<Vec<String>> {
    form_urlencoded::parse(query.as_bytes()).map(|(name, value)| vec![name.into(), value.into()]).collect()
}

fn format_query(pairs: Vec<rquickjs::convert::List<(String, String)>>) -> String {
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs.into_iter().map(|pair| pair.0))
        .finish()
}
