package envelope

// KeyCheck returns a sign-in that concerns no minion. No id may hold a slash, so
// a master refuses it before it touches a key or fires an event; but it signs
// the refusal, and masters that sign it alike have the same key.
func KeyCheck() []byte {
	return encode(map[string]any{
		"enc": "clear", "version": 3,
		"load": map[string]string{
			"cmd": "_auth", "id": "saltweir/key-check", "pub": "", "nonce": "00000000000000000000000000000000",
			"enc_algo": "OAEP-SHA1", "sig_algo": "PKCS1v15-SHA1",
		},
	})
}
