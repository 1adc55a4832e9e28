//! Links, anchors, and the paths of the repository that the pages name.

use std::path::Path;

use pulldown_cmark::{Event, Tag, TagEnd};

use super::{pages, parse};
use crate::support::repository;

fn relative_links(page: &Path) -> Vec<String> {
    let links = parse(page).into_iter().filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url),
        _ => None,
    });
    links.filter(|link| !link.contains("://")).map(String::from).collect()
}

/// As GitHub makes them from the headings.
fn anchors(page: &Path) -> Vec<String> {
    let (mut anchors, mut text) = (Vec::new(), String::new());
    for event in parse(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text += &part,
            Event::End(TagEnd::Heading(_)) => {
                text.retain(|c| c.is_alphanumeric() || " -_".contains(c));
                anchors.push(text.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

#[test]
fn each_link_leads_to_a_file_and_to_one_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in relative_links(&page) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let headings = || anchors(&target).into_iter().filter(|known| known == anchor).count();
            if !target.exists() || (!anchor.is_empty() && headings() != 1) {
                broken.push(format!("{link} in {}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_index_links_to_each_page() {
    let docs = repository().join("docs");
    let links = relative_links(&docs.join("README.md"));
    for page in pages().iter().filter(|it| it.starts_with(&docs) && !it.ends_with("README.md")) {
        let is_linked = links.iter().any(|link| docs.join(link) == *page);
        assert!(is_linked, "docs/README.md has no link to {}", page.display());
    }
}

#[test]
fn the_source_files_that_are_named_exist() {
    const SOURCE_FOLDERS: [&str; 6] = ["analyzer", "cli", "crates", "replay", "shim", "tests"];
    let mut missing = Vec::new();
    for page in pages() {
        for event in parse(&page) {
            if let Event::Code(path) = event
                && let Some((folder, _)) = path.split_once('/')
                && SOURCE_FOLDERS.contains(&folder)
                && !path.contains([' ', '*'])
                && !path.contains("NAME")
                && ![repository().join(&*path), page.with_file_name(&*path)]
                    .iter()
                    .any(|it| it.exists())
            {
                missing.push(format!("{path} in {}", page.display()));
            }
        }
    }
    assert!(missing.is_empty(), "{missing:#?}");
}
