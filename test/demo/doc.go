// Package demo tests both demos, by running them as a user does.
package demo
