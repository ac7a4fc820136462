format_version: 1
name: stored
synthetic: true
images: pictures
classes:
  - {code: common, name: Common}
  - {code: middling, name: Middling}
  - {code: rare, name: Rare}
