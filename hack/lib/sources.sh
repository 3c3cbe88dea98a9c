# shellcheck shell=bash
# Lists the repository's own files, one a line, in a checkout or an unpacked archive.

source_files() {
  local file
  if in_git_checkout; then
    git -c core.quotePath=false ls-files --cached --others --exclude-standard
  else
    find . \( -path ./target -o -path ./_output -o -name .git -o -name '.*_cache' -o -name __pycache__ \) \
      -prune -o -type f -printf '%P\n'
  fi | LC_ALL=C sort -u | while IFS= read -r file; do
    [[ ! -f $file ]] || echo "$file"
  done
}

# scripts EXTENSION INTERPRETER_REGEX: files with that extension, or with none and such a shebang.
scripts() {
  local file shebang="^#!.*[/ ]($2)( |$)" first
  source_files | while IFS= read -r file; do
    case ${file##*/} in
      *."$1") echo "$file" ;;
      *.*) ;;
      *)
        IFS= read -r first <"$file" || true
        [[ ! $first =~ $shebang ]] || echo "$file"
        ;;
    esac
  done
}
