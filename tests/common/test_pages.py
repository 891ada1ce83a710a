from xml.etree import ElementTree

from tickpack.common.pages import inline_svg, new_figure, render_page

AWKWARD = "<script>alert(1)</script> & $\\nonsense$"


def test_a_page_escapes_text_and_keeps_charts(tmp_path, monkeypatch):
    templates = tmp_path / "somebody" / "templates"
    templates.mkdir(parents=True)
    (templates.parent / "__init__.py").touch()
    (templates / "a.html").write_text('{% extends "page.html" %}{% block body %}{{ name }}{{ chart }}{% endblock %}')
    monkeypatch.syspath_prepend(tmp_path)
    page = render_page("somebody", "a.html", name=AWKWARD, chart=inline_svg(new_figure()))
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert "<svg" in page


def test_chart_labels_stay_text():
    figure = new_figure()
    axes = figure.subplots()
    axes.bar([AWKWARD, "b"], [10, 5000], log=True)
    axes.set_title(AWKWARD)
    texts = [element.text for element in ElementTree.fromstring(inline_svg(figure)).iter()]
    assert texts.count(AWKWARD) == 2
    assert "1,000" in texts
