http: {listen: none}

spouts:
  logs:
    type: file
    paths: [examples/custombolt/requests.txt]

bolts:
  parse:
    type: parse
    input: logs
    format: common
  sections:
    type: section
    input: parse
    depth: 2

sinks:
  print:
    type: jsonl
    input: sections
