from docs.generate import DIRECTORY, GENERATORS, render_page

for name in GENERATORS:
    (DIRECTORY / name).write_text(render_page(name), encoding="utf-8")
