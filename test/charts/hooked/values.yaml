# It needs a shell.
image: example.com/shell:latest
greeting: hello
# The event whose hook exits with an error.
failAt: ""
