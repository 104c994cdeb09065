"""Read a report's page as its user does."""

import csv

import invrat_hf


def open_report(tab, folder, model, data, **keywords):
    report = invrat_hf.report(model, data, output=folder / "page.html", **keywords)
    tab.goto(report.path.as_uri())
    return report


def listed(tab):
    """Return the places of the rows that are shown, where each row's number is its place plus one."""
    return [int(link.split()[1]) - 1 for link in links(tab)]


def links(tab):
    return tab.locator("article a").all_text_contents()


def saved_rows(tab):
    with tab.expect_download() as saving:
        tab.click("#download")
    with saving.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
