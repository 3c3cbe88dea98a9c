//! Lists the tags of a repository, page by page.

use olm_api::Json;
use reqwest::{Method, header::LINK};
use serde_json::Value;

use super::{MAX_MANIFEST, Repository};
use crate::{Fault, Result, http};

const MAX_PAGES: usize = 500;
const MAX_TAGS: usize = 50_000;
const MAX_TAG_LENGTH: usize = 128;

impl Repository<'_> {
    pub(crate) async fn tags(&self) -> Result<Vec<String>> {
        let mut tags = Vec::new();
        let mut page = self.request(Method::GET, "tags/list")?;

        for _ in 0..MAX_PAGES {
            let response = self.send(page.clone()).await?;
            let next = next_page(http::header(&response, LINK.as_str())).map(|link| page.url.join(link));

            let body = self.http.body(response, MAX_MANIFEST).await?;
            let answer =
                http::small_json(&body).ok_or_else(|| Fault::Invalid.because("its list of tags is not JSON"))?;
            let listed = answer.list("/tags").iter().filter_map(Value::as_str);
            tags.extend(listed.filter(|tag| tag.len() <= MAX_TAG_LENGTH).map(String::from));

            match next {
                _ if tags.len() > MAX_TAGS => break,
                Some(Ok(url)) => page.url = url,
                Some(Err(_)) => return Err(Fault::Invalid.because("the link to its next page of tags is malformed")),
                None => return Ok(tags),
            }
        }
        Err(Fault::Invalid.because(format!("it is past the limit of {MAX_TAGS} tags or {MAX_PAGES} pages of them")))
    }
}

/// The URL in a header such as `</v2/db/tags/list?last=b>; rel="next"`.
pub(super) fn next_page(links: &str) -> Option<&str> {
    let mut links = links.split('<').filter_map(|link| link.split_once('>'));
    let (url, _) = links.find(|(_, parameters)| parameters.contains("next"))?;

    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_link_to_the_next_page_is_followed() {
        assert_eq!(next_page(r#"</first>; rel="prev", </list?last=b>; rel="next""#), Some("/list?last=b"));
        assert_eq!(next_page(r#"</first>; rel="prev""#), None);
        assert_eq!(next_page(""), None);
    }
}
