"""Tables of builds, toolkits, GPUs and removed APIs, and the rules over them. See docs/knowledge.md."""
