package lab

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
)

// installing makes parallel labs wait for one install of a release.
var installing sync.Mutex

// install returns the Python of a virtualenv that holds a release of Salt,
// and makes that virtualenv if the cache lacks it.
func install(version string) (string, error) {
	own, err := embedded.ReadFile("requirements/" + version + ".txt")
	if err != nil {
		return "", fmt.Errorf("the lab has no requirements for Salt %q: %w", version, err)
	}
	common, err := embedded.ReadFile("requirements/common.txt")
	if err != nil {
		return "", err
	}
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	requirements := slices.Concat(common, own)
	digest := sha256.Sum256(requirements)
	venv := filepath.Join(cache, fmt.Sprintf("salt-%s-%x", version, digest[:5]))
	python := filepath.Join(venv, "bin", "python")

	installing.Lock()
	defer installing.Unlock()
	// Stat follows the link to the base Python, which an upgrade may have removed.
	if _, err := os.Stat(python); err == nil {
		return python, nil
	}
	fmt.Fprintf(os.Stderr, "lab: installing Salt %s into %s\n", version, venv)
	// The lab never runs the scripts in bin/, which alone would mind the rename.
	draft := venv + ".draft"
	if err := errors.Join(os.RemoveAll(venv), os.RemoveAll(draft)); err != nil {
		return "", err
	}
	if err := makeVirtualenv(draft, requirements); err != nil {
		return "", fmt.Errorf("installing Salt %s: %w", version, err)
	}
	return python, os.Rename(draft, venv)
}

func makeVirtualenv(dir string, requirements []byte) error {
	base, err := basePython()
	if err != nil {
		return err
	}
	if err := runTool(base, "-m", "venv", dir); err != nil {
		return err
	}
	list := filepath.Join(dir, "requirements.txt")
	if err := os.WriteFile(list, requirements, 0o644); err != nil {
		return err
	}
	return runTool(filepath.Join(dir, "bin", "python"), "-m", "pip", "install",
		"--quiet", "--disable-pip-version-check", "--compile", "--no-deps", "--requirement", list)
}

// basePython finds a Python that every release run on.
func basePython() (string, error) {
	if python := os.Getenv("SALTWEIR_LAB_PYTHON"); python != "" {
		return python, nil
	}
	const suitable = "import sys; sys.exit(sys.version_info[:2] not in [(3, 10), (3, 11)])"
	for _, python := range []string{"python3.11", "python3.10", "python3"} {
		if exec.Command(python, "-c", suitable).Run() == nil {
			return python, nil
		}
	}
	return "", errors.New("found neither Python 3.11 nor 3.10; install one, or name it in SALTWEIR_LAB_PYTHON")
}

// Packages returns a folder for PYTHONPATH, with what requirements/NAME.txt pins:
// "aiohttp", "gitpython" or "opentelemetry". They are installed on first use.
func (l *Lab) Packages(name string) string {
	l.t.Helper()
	packages, err := installPackages(l.python, name)
	l.check(err)
	return packages
}

func installPackages(python, name string) (string, error) {
	requirements, err := embedded.ReadFile("requirements/" + name + ".txt")
	if err != nil {
		return "", err
	}
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256(requirements)
	packages := filepath.Join(cache, fmt.Sprintf("%s-%x", name, digest[:5]))

	installing.Lock()
	defer installing.Unlock()
	if _, err := os.Stat(packages); err == nil {
		return packages, nil
	}
	draft, list := packages+".draft", packages+".txt"
	defer os.Remove(list)
	if err := os.RemoveAll(draft); err != nil {
		return "", err
	}
	if err := os.WriteFile(list, requirements, 0o644); err != nil {
		return "", err
	}
	err = runTool(python, "-m", "pip", "install",
		"--quiet", "--disable-pip-version-check", "--compile", "--no-deps", "--target", draft, "--requirement", list)
	if err != nil {
		return "", fmt.Errorf("installing %s for Salt: %w", name, err)
	}
	return packages, os.Rename(draft, packages)
}
