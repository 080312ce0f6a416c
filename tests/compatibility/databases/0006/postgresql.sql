






CREATE TABLE public.admin_token (
    secret text NOT NULL
);



CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);



CREATE TABLE public.api_keys (
    name text NOT NULL,
    sha256 text NOT NULL,
    admin boolean NOT NULL,
    requests_per_minute bigint,
    tokens_per_minute bigint,
    max_in_flight bigint,
    created_at timestamp with time zone NOT NULL,
    revoked_at timestamp with time zone,
    tenant text,
    metrics_only boolean DEFAULT false NOT NULL,
    previous_sha256 text,
    overlap_ends_at timestamp with time zone
);



CREATE TABLE public.jobs (
    id text NOT NULL,
    tenant text NOT NULL,
    key_name text,
    batch_id text,
    rank text,
    idempotency_key text,
    endpoint text NOT NULL,
    model text NOT NULL,
    lane text NOT NULL,
    status text NOT NULL,
    error_code text,
    error_status integer,
    content text NOT NULL,
    reply_to text,
    announce boolean NOT NULL,
    dispatch integer NOT NULL,
    confirmed boolean NOT NULL,
    attempts integer NOT NULL,
    crashes integer NOT NULL,
    worker text,
    fingerprint text,
    cancel_requested boolean NOT NULL,
    created_at timestamp with time zone NOT NULL,
    day date NOT NULL,
    dispatched_at timestamp with time zone NOT NULL,
    deadline timestamp with time zone NOT NULL,
    started_at timestamp with time zone,
    finished_at timestamp with time zone,
    prefill_ms double precision,
    choices integer NOT NULL,
    images integer NOT NULL,
    estimated_tokens bigint NOT NULL,
    prompt_tokens bigint,
    cached_tokens bigint,
    completion_tokens bigint,
    outcome_bytes bigint,
    job_version integer DEFAULT 1 NOT NULL,
    pool text,
    task text,
    earlier_usage text,
    partial_usage text,
    min_length bigint
);



CREATE TABLE public.past_attempts (
    job_id text NOT NULL,
    number integer NOT NULL,
    worker text NOT NULL,
    started_at timestamp with time zone NOT NULL,
    ended_at timestamp with time zone NOT NULL,
    ending text NOT NULL
);



CREATE VIEW public.attempt_log AS
 SELECT past_attempts.job_id AS id,
    past_attempts.number AS attempt,
    past_attempts.worker,
    past_attempts.started_at,
    past_attempts.ended_at,
    past_attempts.ending
   FROM public.past_attempts
UNION ALL
 SELECT jobs.id,
    jobs.attempts AS attempt,
    jobs.worker,
    jobs.started_at,
    jobs.finished_at AS ended_at,
    jobs.status AS ending
   FROM public.jobs
  WHERE (jobs.worker IS NOT NULL);



CREATE TABLE public.batch_lines (
    batch_id text NOT NULL,
    number integer NOT NULL,
    custom_id text NOT NULL,
    start bigint NOT NULL,
    size bigint NOT NULL,
    job_id text,
    refusal text
)
WITH (autovacuum_vacuum_threshold='0', autovacuum_vacuum_scale_factor='0', toast.autovacuum_vacuum_threshold='0', toast.autovacuum_vacuum_scale_factor='0');
ALTER TABLE ONLY public.batch_lines ALTER COLUMN custom_id SET STATISTICS 0;
ALTER TABLE ONLY public.batch_lines ALTER COLUMN refusal SET STATISTICS 0;



CREATE TABLE public.batches (
    id text NOT NULL,
    tenant text NOT NULL,
    key_name text,
    endpoint text NOT NULL,
    input_file_id text NOT NULL,
    completion_window text NOT NULL,
    output_lifetime integer,
    metadata text NOT NULL,
    stage text NOT NULL,
    cursor integer NOT NULL,
    checked_bytes bigint NOT NULL,
    lines integer NOT NULL,
    refused integer NOT NULL,
    failures integer NOT NULL,
    models text NOT NULL,
    ending text,
    errors text NOT NULL,
    totals text,
    output_file_id text,
    error_file_id text,
    created_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    in_progress_at timestamp with time zone,
    cancelling_at timestamp with time zone,
    finalizing_at timestamp with time zone,
    ended_at timestamp with time zone,
    idempotency_key text,
    request_digest text,
    purged_at timestamp with time zone
)
WITH (autovacuum_vacuum_threshold='0', autovacuum_vacuum_scale_factor='0', toast.autovacuum_vacuum_threshold='0', toast.autovacuum_vacuum_scale_factor='0');
ALTER TABLE ONLY public.batches ALTER COLUMN metadata SET STATISTICS 0;
ALTER TABLE ONLY public.batches ALTER COLUMN request_digest SET STATISTICS 0;



CREATE TABLE public.checkpoints (
    job_id text NOT NULL,
    attempt integer NOT NULL,
    "position" integer NOT NULL,
    deltas text NOT NULL
)
WITH (autovacuum_vacuum_threshold='0', autovacuum_vacuum_scale_factor='0', toast.autovacuum_vacuum_threshold='0', toast.autovacuum_vacuum_scale_factor='0');
ALTER TABLE ONLY public.checkpoints ALTER COLUMN deltas SET STATISTICS 0;



CREATE TABLE public.commit_ledger (
    writer text NOT NULL,
    commits bigint NOT NULL,
    last_seen timestamp with time zone NOT NULL
);



CREATE TABLE public.job_contents (
    job_id text NOT NULL,
    prompt text,
    answer text,
    request text NOT NULL,
    metadata text NOT NULL,
    options text NOT NULL,
    outcome text,
    request_digest text
)
WITH (autovacuum_vacuum_threshold='0', autovacuum_vacuum_scale_factor='0', toast.autovacuum_vacuum_threshold='0', toast.autovacuum_vacuum_scale_factor='0');
ALTER TABLE ONLY public.job_contents ALTER COLUMN prompt SET STATISTICS 0;
ALTER TABLE ONLY public.job_contents ALTER COLUMN answer SET STATISTICS 0;
ALTER TABLE ONLY public.job_contents ALTER COLUMN request SET STATISTICS 0;
ALTER TABLE ONLY public.job_contents ALTER COLUMN metadata SET STATISTICS 0;
ALTER TABLE ONLY public.job_contents ALTER COLUMN options SET STATISTICS 0;
ALTER TABLE ONLY public.job_contents ALTER COLUMN outcome SET STATISTICS 0;
ALTER TABLE ONLY public.job_contents ALTER COLUMN request_digest SET STATISTICS 0;



CREATE VIEW public.conversations AS
 SELECT jobs.id,
    jobs.created_at,
    jobs.model,
    jobs.key_name,
    job_contents.prompt,
    job_contents.answer
   FROM (public.jobs
     JOIN public.job_contents ON ((job_contents.job_id = jobs.id)))
  WHERE (jobs.content = 'kept'::text);



CREATE TABLE public.file_chunks (
    file_id text NOT NULL,
    start bigint NOT NULL,
    data bytea NOT NULL
)
WITH (autovacuum_vacuum_threshold='0', autovacuum_vacuum_scale_factor='0', toast.autovacuum_vacuum_threshold='0', toast.autovacuum_vacuum_scale_factor='0');
ALTER TABLE ONLY public.file_chunks ALTER COLUMN data SET STATISTICS 0;



CREATE TABLE public.files (
    id text NOT NULL,
    tenant text NOT NULL,
    filename text NOT NULL,
    purpose text NOT NULL,
    size bigint NOT NULL,
    visible boolean NOT NULL,
    created_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone
)
WITH (autovacuum_vacuum_threshold='0', autovacuum_vacuum_scale_factor='0', toast.autovacuum_vacuum_threshold='0', toast.autovacuum_vacuum_scale_factor='0');
ALTER TABLE ONLY public.files ALTER COLUMN filename SET STATISTICS 0;



CREATE TABLE public.fleet (
    id text NOT NULL,
    oldest_usable_revision text NOT NULL
);



CREATE TABLE public.images (
    sha256 text NOT NULL,
    data bytea NOT NULL
)
WITH (autovacuum_vacuum_threshold='0', autovacuum_vacuum_scale_factor='0', toast.autovacuum_vacuum_threshold='0', toast.autovacuum_vacuum_scale_factor='0');
ALTER TABLE ONLY public.images ALTER COLUMN data SET STATISTICS 0;



CREATE TABLE public.job_images (
    job_id text NOT NULL,
    sha256 text NOT NULL
);



CREATE TABLE public.job_labels (
    job_id text NOT NULL,
    label text NOT NULL,
    tenant text NOT NULL,
    created_at timestamp with time zone NOT NULL
)
WITH (autovacuum_vacuum_threshold='0', autovacuum_vacuum_scale_factor='0', toast.autovacuum_vacuum_threshold='0', toast.autovacuum_vacuum_scale_factor='0');
ALTER TABLE ONLY public.job_labels ALTER COLUMN label SET STATISTICS 0;



CREATE VIEW public.request_log AS
 SELECT jobs.id,
    jobs.created_at,
    jobs.endpoint,
    jobs.model,
    jobs.key_name,
    jobs.batch_id,
    jobs.status,
    jobs.error_code,
    jobs.worker,
    jobs.attempts,
    jobs.images,
    jobs.prompt_tokens,
    jobs.cached_tokens,
    jobs.completion_tokens,
    (round((EXTRACT(epoch FROM (jobs.started_at - jobs.created_at)) * (1000)::numeric)))::double precision AS queue_ms,
    ((round((EXTRACT(epoch FROM (jobs.started_at - jobs.created_at)) * (1000)::numeric)))::double precision + round(jobs.prefill_ms)) AS first_token_ms,
    (round((EXTRACT(epoch FROM (jobs.finished_at - jobs.created_at)) * (1000)::numeric)))::double precision AS total_ms,
    jobs.day,
    jobs.finished_at
   FROM public.jobs;



CREATE TABLE public.tasks (
    kind text NOT NULL,
    subject text NOT NULL,
    tenant text NOT NULL,
    due_at timestamp with time zone NOT NULL,
    leased boolean NOT NULL,
    lease bigint NOT NULL
);



CREATE TABLE public.tenants (
    id text NOT NULL,
    requests_per_minute bigint,
    tokens_per_minute bigint,
    max_in_flight bigint
);



CREATE VIEW public.usage_daily AS
 SELECT jobs.day,
    jobs.model,
    jobs.key_name,
    count(*) AS requests,
    (sum(jobs.prompt_tokens))::bigint AS prompt_tokens,
    (sum(jobs.cached_tokens))::bigint AS cached_tokens,
    (sum(jobs.completion_tokens))::bigint AS completion_tokens
   FROM public.jobs
  WHERE (jobs.completion_tokens IS NOT NULL)
  GROUP BY jobs.day, jobs.model, jobs.key_name;



CREATE TABLE public.webhook_deliveries (
    id text NOT NULL,
    endpoint_id text NOT NULL,
    event text NOT NULL,
    failures integer NOT NULL
);



CREATE TABLE public.webhook_endpoints (
    id text NOT NULL,
    tenant text NOT NULL,
    settings text NOT NULL,
    secret text NOT NULL,
    old_secret text,
    old_secret_until timestamp with time zone,
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL
);



CREATE TABLE public.workers (
    id text NOT NULL,
    model text NOT NULL,
    source text NOT NULL,
    host text NOT NULL,
    pid integer NOT NULL,
    device text NOT NULL,
    task text NOT NULL,
    accepts_images boolean NOT NULL,
    context_length integer NOT NULL,
    slots integer NOT NULL,
    kv_total bigint NOT NULL,
    state text NOT NULL,
    running integer NOT NULL,
    kv_used bigint NOT NULL,
    started_at timestamp with time zone NOT NULL,
    last_seen timestamp with time zone NOT NULL,
    pool text,
    fingerprint text,
    sampling_defaults text,
    job_version integer DEFAULT 1 NOT NULL,
    max_length bigint
);



CREATE VIEW public.worker_status AS
 SELECT workers.id AS worker,
    workers.model,
    workers.host,
    workers.pid,
    workers.device,
        CASE
            WHEN ((workers.state = 'stopped'::text) OR (workers.last_seen > (statement_timestamp() - '00:00:15'::interval))) THEN workers.state
            ELSE 'lost'::text
        END AS state,
    workers.running,
    workers.slots,
    workers.kv_used,
    workers.kv_total,
    workers.started_at,
    workers.last_seen
   FROM public.workers;



INSERT INTO public.admin_token VALUES ('rq-TnHIg79lX9tP7v3qeZJ2P6cD1CLRwlgDalXavKzbVpI');



INSERT INTO public.alembic_version VALUES ('0006');



INSERT INTO public.api_keys VALUES ('admin', '54da6a8200c5241a492b7483abac94359bb01e92223ebb3e0f26bfc74c2976ac', true, NULL, NULL, NULL, '2026-12-30 04:21:43.380523+00', NULL, 'tenant_663d23e83f42f57901d441ca4af8cb1a53b92', false, NULL, NULL);






INSERT INTO public.batches VALUES ('batch_663d2401bb0facfa1dd191c9664f5c6995eba', 'tenant_663d23e83f42f57901d441ca4af8cb1a53b92', 'admin', '/v1/chat/completions', 'file-663d2401b503a7f26b61ac3a4a226c40dc316', '24h', NULL, '{}', 'ended', 2, 483, 2, 1, 0, '["HuggingFaceTB/SmolVLM-256M-Instruct"]', 'completed', '[]', '{"completed":1,"failed":1,"usage":{"prompt_tokens":9,"cached_tokens":8,"completion_tokens":4},"cancelled":0,"expired":0}', 'file-663d240261ef18eea85a9c3ef89a02e53cdb4', 'file-663d240261f07165ca4aa9e992f37d5d53aed', '2026-12-30 04:22:10.107248+00', '2026-12-31 04:22:10.107248+00', '2026-12-30 04:22:10.216529+00', NULL, '2026-12-30 04:22:10.788277+00', '2026-12-30 04:22:10.832639+00', NULL, NULL, NULL);



INSERT INTO public.checkpoints VALUES ('resp_663d2401532b7d1746c74c3f8de2d5fe12266', 1, 0, '[[0,0,[38699]," Hello",null,null,null,"",[],null,""]]');
INSERT INTO public.checkpoints VALUES ('resp_663d2401532b7d1746c74c3f8de2d5fe12266', 1, 1, '[[0,1,[49279],"",null,null,["stop",null],"",[],null,""]]');



INSERT INTO public.commit_ledger VALUES ('writer-663d23ea15ab0d33a894c31db7c875c857475', 13, '2026-12-30 04:21:52.082928+00');
INSERT INTO public.commit_ledger VALUES ('writer-663d23f3ea281ea5afe0381c9eb15b1f9d9b2', 121, '2026-12-30 04:22:11.304179+00');



INSERT INTO public.file_chunks VALUES ('file-663d2401b503a7f26b61ac3a4a226c40dc316', 0, '\x7b22637573746f6d5f6964223a2022676f6f64222c20226d6574686f64223a2022504f5354222c202275726c223a20222f76312f636861742f636f6d706c6574696f6e73222c2022626f6479223a207b226d6f64656c223a202248756767696e674661636554422f536d6f6c564c4d2d3235364d2d496e737472756374222c202274656d7065726174757265223a20302c202269676e6f72655f656f73223a20747275652c20226d65737361676573223a205b7b22726f6c65223a202275736572222c2022636f6e74656e74223a202248656c6c6f227d5d2c20226d61785f746f6b656e73223a20347d7d0a7b22637573746f6d5f6964223a2022626164222c20226d6574686f64223a2022504f5354222c202275726c223a20222f76312f636861742f636f6d706c6574696f6e73222c2022626f6479223a207b226d6f64656c223a202248756767696e674661636554422f536d6f6c564c4d2d3235364d2d496e737472756374222c202274656d7065726174757265223a20302c202269676e6f72655f656f73223a20747275652c20226d65737361676573223a205b7b22726f6c65223a202275736572222c2022636f6e74656e74223a202248656c6c6f227d5d2c20226d61785f746f6b656e73223a20342c2022746f705f70223a20377d7d0a');
INSERT INTO public.file_chunks VALUES ('file-663d240261ef18eea85a9c3ef89a02e53cdb4', 0, '\x7b226964223a2262617463685f7265715f363633643234303162623066616366613164643139316339363634663563363939356562612d31222c22637573746f6d5f6964223a22676f6f64222c22726573706f6e7365223a7b227374617475735f636f6465223a3230302c22726571756573745f6964223a2263686174636d706c2d36363364323430316432313961653064663761356161333364376330386631333634376535222c22626f6479223a7b226964223a2263686174636d706c2d36363364323430316432313961653064663761356161333364376330386631333634376535222c226f626a656374223a22636861742e636f6d706c6574696f6e222c2263726561746564223a313739383630343533302c226d6f64656c223a2248756767696e674661636554422f536d6f6c564c4d2d3235364d2d496e737472756374222c2263686f69636573223a5b7b22696e646578223a302c226d657373616765223a7b22726f6c65223a22617373697374616e74222c22636f6e74656e74223a222048656c6c6f222c227265667573616c223a6e756c6c7d2c226c6f6770726f6273223a6e756c6c2c2266696e6973685f726561736f6e223a226c656e677468227d5d2c227573616765223a7b2270726f6d70745f746f6b656e73223a392c22636f6d706c6574696f6e5f746f6b656e73223a342c22746f74616c5f746f6b656e73223a31332c2270726f6d70745f746f6b656e735f64657461696c73223a7b226361636865645f746f6b656e73223a387d7d2c226d65746164617461223a7b7d7d7d2c226572726f72223a6e756c6c7d0a');
INSERT INTO public.file_chunks VALUES ('file-663d240261f07165ca4aa9e992f37d5d53aed', 0, '\x7b226964223a2262617463685f7265715f363633643234303162623066616366613164643139316339363634663563363939356562612d32222c22637573746f6d5f6964223a22626164222c22726573706f6e7365223a7b227374617475735f636f6465223a3430302c22726571756573745f6964223a6e756c6c2c22626f6479223a7b226572726f72223a7b226d657373616765223a2260746f705f706020697320696e76616c69643a20496e7075742073686f756c64206265206c657373207468616e206f7220657175616c20746f20312e222c2274797065223a22696e76616c69645f726571756573745f6572726f72222c22706172616d223a22746f705f70222c22636f6465223a22696e76616c69645f76616c7565227d7d7d2c226572726f72223a6e756c6c7d0a');



INSERT INTO public.files VALUES ('file-663d2401b503a7f26b61ac3a4a226c40dc316', 'tenant_663d23e83f42f57901d441ca4af8cb1a53b92', '"requests.jsonl"', 'batch', 483, true, '2026-12-30 04:22:10.091238+00', NULL);
INSERT INTO public.files VALUES ('file-663d240261ef18eea85a9c3ef89a02e53cdb4', 'tenant_663d23e83f42f57901d441ca4af8cb1a53b92', '"batch_663d2401bb0facfa1dd191c9664f5c6995eba_output.jsonl"', 'batch_output', 597, true, '2026-12-30 04:22:10.838174+00', NULL);
INSERT INTO public.files VALUES ('file-663d240261f07165ca4aa9e992f37d5d53aed', 'tenant_663d23e83f42f57901d441ca4af8cb1a53b92', '"batch_663d2401bb0facfa1dd191c9664f5c6995eba_error.jsonl"', 'batch_output', 301, true, '2026-12-30 04:22:10.840459+00', NULL);



INSERT INTO public.fleet VALUES ('1a32968193947b7a84f3571b6e9b0100', '0002');



INSERT INTO public.images VALUES ('796f8ab397e29551addf0289aca4b458d29ec0334d38bea8ab5178caef2cde01', '\x89504e470d0a1a0a0000000d49484452000002000000020008020000007b1a43ad0000073449444154789cedd7c1090341100431afb9fc531e07618e59282982fe157d66e60340cf777b00003b0400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a29eed01b73b677b01f08799ed0517f30000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a2040020ead91e70bb99ed0500eff00000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a2040020ea0760790aff69b6ac070000000049454e44ae426082');



INSERT INTO public.job_contents VALUES ('embd-663d23f0498a2fa684a6be22be50c5c959a7f', 'A cat.', '', '{"prompts":[{"type":"text","text":"A cat.","images":[]}],"sampling":{"n":1,"max_tokens":0,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"embed","dimensions":4}', '{}', '{"encoding_format":"base64"}', '{"status":"completed","choices":[{"text":"","token_ids":[],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"J2Ihv6ewUL5QFeg+3KcYPw==","label":"","call_offsets":[]}],"usage":{"prompt_tokens":3,"cached_tokens":0,"completion_tokens":0},"error":null,"version":1}', NULL);
INSERT INTO public.job_contents VALUES ('chatcmpl-663d23fbcf659cfffeb6a31bbe26957e73d09', 'user: [image] What is this? � Größe 😀', ' The answer is

 The answer is', '{"prompts":[{"type":"chat","messages":[{"role":"user","parts":[{"sha256":"796f8ab397e29551addf0289aca4b458d29ec0334d38bea8ab5178caef2cde01","detail":"low"},"What is this? \u0000 Größe 😀"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}"}],"sampling":{"n":2,"max_tokens":3,"min_tokens":0,"temperature":0.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":0,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}', '{"topic":"shapes"}', '{"include_usage":false}', '{"status":"completed","choices":[{"text":" The answer is","token_ids":[378,2988,314],"logprobs":[{"chosen":["IFRoZQ==",-1.276991844177246],"top":[],"text_offset":0,"token_ids":[378]},{"chosen":["IGFuc3dlcg==",-2.2868497371673584],"top":[],"text_offset":4,"token_ids":[2988]},{"chosen":["IGlz",-0.047043029218912125],"top":[],"text_offset":11,"token_ids":[314]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[]},{"text":" The answer is","token_ids":[378,2988,314],"logprobs":[{"chosen":["IFRoZQ==",-1.2769954204559326],"top":[],"text_offset":0,"token_ids":[378]},{"chosen":["IGFuc3dlcg==",-2.2868540287017822],"top":[],"text_offset":4,"token_ids":[2988]},{"chosen":["IGlz",-0.04704314097762108],"top":[],"text_offset":11,"token_ids":[314]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[]}],"usage":{"prompt_tokens":87,"cached_tokens":0,"completion_tokens":6},"error":null,"version":1}', NULL);
INSERT INTO public.job_contents VALUES ('chatcmpl-663d240032953067eeed9245f69cd05546af8', 'user: Ring.', 'ring({})', '{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Ring."],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":{"tools":[{"name":"ring","description":"","parameters":"{\"type\":\"object\",\"additionalProperties\":false}","strict":false}],"allowed":["ring"],"required":true,"parallel":false},"template_variables":"{}"}],"sampling":{"n":1,"max_tokens":60,"min_tokens":0,"temperature":0.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}', '{}', '{"include_usage":false}', '{"status":"completed","choices":[{"text":"","token_ids":[44,19324,79,4350,46,198,39428,1245,1799,476,2277,1002,476,24370,1799,4548,109,198,9617,19324,79,4350,46,49279],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[{"id":"call_9539188c2fdba384e2895705","name":"ring","arguments":"{}"}],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[0]}],"usage":{"prompt_tokens":103,"cached_tokens":3,"completion_tokens":24},"error":null,"version":1}', NULL);
INSERT INTO public.job_contents VALUES ('cmpl-663d2400b68083a7fecf34007fc9526f72c2e', 'Once

Twice', 'assicid

ya', '{"prompts":[{"type":"text","text":"Once","images":[]},{"type":"text","text":"Twice","images":[]}],"sampling":{"n":1,"max_tokens":2,"min_tokens":0,"temperature":0.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":1,"show_control_tokens":false},"stream":false,"version":1,"constraint":{"type":"regex","pattern":"[a-z]+","param":"regex"},"echo":{"text":true,"scores_from":0},"task":"generate","dimensions":null}', '{}', '{"include_usage":false}', '{"status":"completed","choices":[{"text":"assicid","token_ids":[25478,311],"logprobs":[{"chosen":["YXNzaWM=",-25.053361892700195],"top":[["PGZha2VfdG9rZW5fYXJvdW5kX2ltYWdlPg==",0.0]],"text_offset":4,"token_ids":[25478,49189]},{"chosen":["aWQ=",-5.488744735717773],"top":[["Cg==",-2.6010472774505615]],"text_offset":9,"token_ids":[311,198]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":{"num_tokens":1,"cached_tokens":0,"text":"Once","logprobs":[{"chosen":["T25jZQ==",null],"top":[],"text_offset":0,"token_ids":[6403]}]},"reasoning_tokens":0,"vector":"","label":"","call_offsets":[]},{"text":"ya","token_ids":[105,81],"logprobs":[{"chosen":["eQ==",-5.829133987426758],"top":[["IGFz",-0.8075217008590698]],"text_offset":5,"token_ids":[105,347]},{"chosen":["YQ==",-6.218005657196045],"top":[["IGFuZA==",-2.2765555381774902]],"text_offset":6,"token_ids":[81,284]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":{"num_tokens":2,"cached_tokens":0,"text":"Twice","logprobs":[{"chosen":["VHc=",null],"top":[],"text_offset":0,"token_ids":[21476]},{"chosen":["aWNl",-26.587013244628906],"top":[["PGZha2VfdG9rZW5fYXJvdW5kX2ltYWdlPg==",-7.867782187531702e-6]],"text_offset":2,"token_ids":[569,49189]}]},"reasoning_tokens":0,"vector":"","label":"","call_offsets":[]}],"usage":{"prompt_tokens":3,"cached_tokens":0,"completion_tokens":4},"error":null,"version":1}', NULL);
INSERT INTO public.job_contents VALUES ('gen-663d2400e5b4d4860c706750dbe7c3d1ac0d2', 'Once', '', '{"prompts":[{"type":"text","text":"Once","images":[]}],"sampling":{"n":1,"max_tokens":2,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":{"text":false,"scores_from":null},"task":"generate","dimensions":null}', '{}', '{"is_list":false,"spell":false}', '{"status":"completed","choices":[{"text":"","token_ids":[49189,49154],"logprobs":null,"finish_reason":"length","reasoning":"","tool_calls":[],"echo":{"num_tokens":1,"cached_tokens":0,"text":"","logprobs":[]},"reasoning_tokens":0,"vector":"","label":"","call_offsets":[]}],"usage":{"prompt_tokens":1,"cached_tokens":0,"completion_tokens":2},"error":null,"version":1}', NULL);
INSERT INTO public.job_contents VALUES ('resp_663d240108599f80a9f054a2e7d1aa1e144c1', 'user: Hello', ' Hello.', '{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Hello"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}"}],"sampling":{"n":1,"max_tokens":4,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}', '{}', '{"store":true,"temperature":1.0,"top_p":1.0,"top_logprobs":0,"parallel_tool_calls":true,"instructions":null,"previous_response_id":null,"background":false,"max_output_tokens":4,"tools":[],"text":{"format":{"type":"text"}},"tool_choice":"auto"}', '{"status":"completed","choices":[{"text":" Hello.","token_ids":[38699,30,49279],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[]}],"usage":{"prompt_tokens":9,"cached_tokens":3,"completion_tokens":3},"error":null,"version":1}', NULL);
INSERT INTO public.job_contents VALUES ('resp_663d2401532b7d1746c74c3f8de2d5fe12266', 'user: Hello
assistant:  Hello.
user: And?', ' Hello', '{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Hello"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""},{"role":"assistant","parts":[" Hello."],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""},{"role":"user","parts":["And?"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}"}],"sampling":{"n":1,"max_tokens":4,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":true,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}', '{}', '{"store":true,"temperature":1.0,"top_p":1.0,"top_logprobs":0,"parallel_tool_calls":true,"instructions":null,"previous_response_id":"resp_663d240108599f80a9f054a2e7d1aa1e144c1","background":true,"max_output_tokens":4,"tools":[],"text":{"format":{"type":"text"}},"tool_choice":"auto"}', '{"status":"completed","choices":[{"text":" Hello","token_ids":[38699,49279],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[]}],"usage":{"prompt_tokens":23,"cached_tokens":9,"completion_tokens":2},"error":null,"version":1}', NULL);
INSERT INTO public.job_contents VALUES ('chatcmpl-663d2401d219ae0df7a5aa33d7c08f13647e5', 'user: Hello', ' Hello', '{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Hello"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}"}],"sampling":{"n":1,"max_tokens":4,"min_tokens":0,"temperature":0.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}', '{}', '{"include_usage":false}', '{"status":"completed","choices":[{"text":" Hello","token_ids":[38699,49279,2,1],"logprobs":null,"finish_reason":"length","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[]}],"usage":{"prompt_tokens":9,"cached_tokens":8,"completion_tokens":4},"error":null,"version":1}', NULL);
INSERT INTO public.job_contents VALUES ('cmpl-663d24027cecfa962b053c12059144991cf53', 'Hello', '', '{"prompts":[{"type":"text","text":"Hello","images":[]}],"sampling":{"n":1,"max_tokens":3,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}', '{}', '{"include_usage":false}', '{"status":"cancelled","choices":[],"usage":{"prompt_tokens":0,"cached_tokens":0,"completion_tokens":0},"error":{"status":400,"code":"cancelled","message":"The request was cancelled.","param":null},"version":1}', NULL);
INSERT INTO public.job_contents VALUES ('cmpl-663d2402848852e0ef250f3adad5777e01948', 'Hello', NULL, '{"prompts":[{"type":"text","text":"Hello","images":[]}],"sampling":{"n":1,"max_tokens":3,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}', '{}', '{"include_usage":false}', NULL, NULL);



INSERT INTO public.job_images VALUES ('chatcmpl-663d23fbcf659cfffeb6a31bbe26957e73d09', '796f8ab397e29551addf0289aca4b458d29ec0334d38bea8ab5178caef2cde01');



INSERT INTO public.job_labels VALUES ('chatcmpl-663d23fbcf659cfffeb6a31bbe26957e73d09', '47b6dafb618c667ead4cf5814fb71d770e0925acabb6bfcb0f8136f8602c6ce8', 'tenant_663d23e83f42f57901d441ca4af8cb1a53b92', '2026-12-30 04:22:03.912017+00');



INSERT INTO public.jobs VALUES ('embd-663d23f0498a2fa684a6be22be50c5c959a7f', 'tenant_663d23e83f42f57901d441ca4af8cb1a53b92', 'admin', NULL, NULL, NULL, '/v1/embeddings', 'HuggingFaceTB/SmolLM2-135M-Instruct', 'interactive', 'completed', NULL, NULL, 'kept', 'gateway-vm-3e56ddec', false, 1, false, 1, 0, 'vm-12975-268b', 'd63ff523a805', false, '2026-12-30 04:21:51.818198+00', '2026-12-30', '2026-12-30 04:21:51.818198+00', '2126-12-06 04:21:51.818198+00', '2026-12-30 04:21:51.825425+00', '2026-12-30 04:21:51.90471+00', 72.09031000002142, 1, 0, 8, 3, 0, 0, 322, 1, 'HuggingFaceTB/SmolLM2-135M-Instruct.17249c67ede1', 'embed', NULL, NULL, NULL);
INSERT INTO public.jobs VALUES ('chatcmpl-663d23fbcf659cfffeb6a31bbe26957e73d09', 'tenant_663d23e83f42f57901d441ca4af8cb1a53b92', 'admin', NULL, NULL, NULL, '/v1/chat/completions', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'interactive', 'completed', NULL, NULL, 'kept', 'gateway-vm-5d6c0381', false, 1, false, 1, 0, 'vm-13000-7726', 'a2eaeed93213', false, '2026-12-30 04:22:03.912017+00', '2026-12-30', '2026-12-30 04:22:03.912017+00', '2126-12-06 04:22:03.912017+00', '2026-12-30 04:22:03.929806+00', '2026-12-30 04:22:08.353336+00', 4279.831103999641, 2, 1, 62, 87, 0, 6, 1048, 1, 'HuggingFaceTB/SmolVLM-256M-Instruct.5d6f39678026', 'generate', NULL, NULL, NULL);
INSERT INTO public.jobs VALUES ('chatcmpl-663d24001194ff0c19745185cc452a8d0a7f5', 'tenant_663d23e83f42f57901d441ca4af8cb1a53b92', 'admin', NULL, NULL, NULL, '/v1/chat/completions', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'interactive', 'completed', NULL, NULL, 'purged', 'gateway-vm-5d6c0381', false, 1, false, 1, 0, 'vm-13000-7726', 'a2eaeed93213', false, '2026-12-30 04:22:08.362062+00', '2026-12-30', '2026-12-30 04:22:08.362062+00', '2126-12-06 04:22:08.362062+00', '2026-12-30 04:22:08.365252+00', '2026-12-30 04:22:08.489146+00', 120.71958700016694, 1, 0, 32, 12, 3, 1, 306, 1, 'HuggingFaceTB/SmolVLM-256M-Instruct.5d6f39678026', 'generate', NULL, NULL, NULL);
INSERT INTO public.jobs VALUES ('chatcmpl-663d240032953067eeed9245f69cd05546af8', 'tenant_663d23e83f42f57901d441ca4af8cb1a53b92', 'admin', NULL, NULL, NULL, '/v1/chat/completions', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'interactive', 'completed', NULL, NULL, 'kept', 'gateway-vm-5d6c0381', false, 1, false, 1, 0, 'vm-13000-7726', 'a2eaeed93213', false, '2026-12-30 04:22:08.50229+00', '2026-12-30', '2026-12-30 04:22:08.50229+00', '2126-12-06 04:22:08.50229+00', '2026-12-30 04:22:08.504919+00', '2026-12-30 04:22:09.029935+00', 429.26447599984385, 1, 0, 122, 103, 3, 24, 480, 1, 'HuggingFaceTB/SmolVLM-256M-Instruct.5d6f39678026', 'generate', NULL, NULL, NULL);
INSERT INTO public.jobs VALUES ('cmpl-663d2400b68083a7fecf34007fc9526f72c2e', 'tenant_663d23e83f42f57901d441ca4af8cb1a53b92', 'admin', NULL, NULL, NULL, '/v1/completions', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'interactive', 'completed', NULL, NULL, 'kept', 'gateway-vm-5d6c0381', false, 1, false, 1, 0, 'vm-13000-7726', 'a2eaeed93213', false, '2026-12-30 04:22:09.037509+00', '2026-12-30', '2026-12-30 04:22:09.037509+00', '2126-12-06 04:22:09.037509+00', '2026-12-30 04:22:09.041028+00', '2026-12-30 04:22:09.219099+00', 103.38488399975176, 2, 0, 19, 3, 0, 4, 1384, 1, 'HuggingFaceTB/SmolVLM-256M-Instruct.5d6f39678026', 'generate', NULL, NULL, NULL);
INSERT INTO public.jobs VALUES ('gen-663d2400e5b4d4860c706750dbe7c3d1ac0d2', 'tenant_663d23e83f42f57901d441ca4af8cb1a53b92', 'admin', NULL, NULL, NULL, '/generate', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'interactive', 'completed', NULL, NULL, 'kept', 'gateway-vm-5d6c0381', false, 1, false, 1, 0, 'vm-13000-7726', 'a2eaeed93213', false, '2026-12-30 04:22:09.230505+00', '2026-12-30', '2026-12-30 04:22:09.230505+00', '2126-12-06 04:22:09.230505+00', '2026-12-30 04:22:09.233488+00', '2026-12-30 04:22:09.365752+00', 67.47132100008457, 1, 0, 9, 1, 0, 2, 365, 1, 'HuggingFaceTB/SmolVLM-256M-Instruct.5d6f39678026', 'generate', NULL, NULL, NULL);
INSERT INTO public.jobs VALUES ('resp_663d240108599f80a9f054a2e7d1aa1e144c1', 'tenant_663d23e83f42f57901d441ca4af8cb1a53b92', 'admin', NULL, NULL, NULL, '/v1/responses', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'interactive', 'completed', NULL, NULL, 'kept', 'gateway-vm-5d6c0381', false, 1, false, 1, 0, 'vm-13000-7726', 'a2eaeed93213', false, '2026-12-30 04:22:09.37283+00', '2026-12-30', '2026-12-30 04:22:09.37283+00', '2126-12-06 04:22:09.37283+00', '2026-12-30 04:22:09.375915+00', '2026-12-30 04:22:09.67056+00', 150.08152199970937, 1, 0, 33, 9, 3, 3, 319, 1, 'HuggingFaceTB/SmolVLM-256M-Instruct.5d6f39678026', 'generate', NULL, NULL, NULL);
INSERT INTO public.jobs VALUES ('chatcmpl-663d2401d219ae0df7a5aa33d7c08f13647e5', 'tenant_663d23e83f42f57901d441ca4af8cb1a53b92', 'admin', 'batch_663d2401bb0facfa1dd191c9664f5c6995eba', 'z000000001', NULL, '/v1/chat/completions', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'batch', 'completed', NULL, NULL, 'kept', NULL, false, 1, true, 1, 0, 'vm-13000-7726', 'a2eaeed93213', false, '2026-12-30 04:22:10.202505+00', '2026-12-30', '2026-12-30 04:22:10.480269+00', '2026-12-31 04:22:10.112717+00', '2026-12-30 04:22:10.483155+00', '2026-12-30 04:22:10.708548+00', 57.411783000134164, 1, 0, 33, 9, 8, 4, 321, 1, 'HuggingFaceTB/SmolVLM-256M-Instruct.5d6f39678026', 'generate', NULL, NULL, NULL);
INSERT INTO public.jobs VALUES ('resp_663d2401532b7d1746c74c3f8de2d5fe12266', 'tenant_663d23e83f42f57901d441ca4af8cb1a53b92', 'admin', NULL, NULL, NULL, '/v1/responses', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'interactive', 'completed', NULL, NULL, 'kept', NULL, false, 1, true, 1, 0, 'vm-13000-7726', 'a2eaeed93213', false, '2026-12-30 04:22:09.684302+00', '2026-12-30', '2026-12-30 04:22:09.684302+00', '2126-12-06 04:22:09.684302+00', '2026-12-30 04:22:09.689014+00', '2026-12-30 04:22:10.020813+00', 247.5362409995796, 1, 0, 68, 23, 9, 2, 316, 1, 'HuggingFaceTB/SmolVLM-256M-Instruct.5d6f39678026', 'generate', NULL, NULL, NULL);
INSERT INTO public.jobs VALUES ('cmpl-663d2402848852e0ef250f3adad5777e01948', 'tenant_663d23e83f42f57901d441ca4af8cb1a53b92', 'admin', NULL, NULL, NULL, '/v1/completions', 'later', 'interactive', 'queued', NULL, NULL, 'kept', NULL, true, 1, true, 0, 0, NULL, NULL, false, '2026-12-30 04:22:10.929448+00', '2026-12-30', '2026-12-30 04:22:10.929448+00', '2126-12-06 04:22:10.929448+00', NULL, NULL, NULL, 1, 0, 10, NULL, NULL, NULL, NULL, 1, 'later', 'generate', NULL, NULL, NULL);
INSERT INTO public.jobs VALUES ('cmpl-663d24027cecfa962b053c12059144991cf53', 'tenant_663d23e83f42f57901d441ca4af8cb1a53b92', 'admin', NULL, NULL, NULL, '/v1/completions', 'later', 'interactive', 'cancelled', 'cancelled', 400, 'kept', NULL, false, 1, true, 0, 0, NULL, NULL, true, '2026-12-30 04:22:10.898794+00', '2026-12-30', '2026-12-30 04:22:10.898794+00', '2126-12-06 04:22:10.898794+00', NULL, '2026-12-30 04:22:10.912226+00', NULL, 1, 0, 10, 0, 0, 0, NULL, 1, 'later', 'generate', NULL, NULL, NULL);






INSERT INTO public.tasks VALUES ('retention', '', '', '2026-12-30 04:22:13.90652+00', false, 3);
INSERT INTO public.tasks VALUES ('announcements', '', '', '2026-12-30 04:22:12.115779+00', false, 9);



INSERT INTO public.tenants VALUES ('default', NULL, NULL, NULL);
INSERT INTO public.tenants VALUES ('tenant_663d23e83f42f57901d441ca4af8cb1a53b92', NULL, NULL, NULL);






INSERT INTO public.webhook_endpoints VALUES ('whe_663d240286c6185b44c5ec5b957e8ce2d5cae', 'tenant_663d23e83f42f57901d441ca4af8cb1a53b92', '{"name":"mine","url":"http://127.0.0.1:39351/hook","event_types":["batch.expired"]}', 'whsec_MuLQD5EVkXsSSSnEwzcqXtZBFu2805tt6ZInBxpEGT0=', NULL, NULL, '2026-12-30 04:22:10.938089+00', '2026-12-30 04:22:10.938089+00');



INSERT INTO public.workers VALUES ('gone', 'later', 's', 'host', 1, 'cpu', 'generate', false, 64, 4, 64, 'stopped', 0, 0, '2026-12-30 04:22:10.885844+00', '2026-12-30 04:22:10.885844+00', 'later', '', '{}', 1, 64);
INSERT INTO public.workers VALUES ('vm-13000-7726', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'vm', 13000, 'cpu', 'generate', true, 8192, 16, 11650, 'stopped', 0, 0, '2026-12-30 04:22:03.447893+00', '2026-12-30 04:22:11.305527+00', 'HuggingFaceTB/SmolVLM-256M-Instruct.5d6f39678026', 'a2eaeed93213', '{}', 1, 8192);



ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);



ALTER TABLE ONLY public.admin_token
    ADD CONSTRAINT pk_admin_token PRIMARY KEY (secret);



ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT pk_api_keys PRIMARY KEY (name);



ALTER TABLE ONLY public.batch_lines
    ADD CONSTRAINT pk_batch_lines PRIMARY KEY (batch_id, number);



ALTER TABLE ONLY public.batches
    ADD CONSTRAINT pk_batches PRIMARY KEY (id);



ALTER TABLE ONLY public.checkpoints
    ADD CONSTRAINT pk_checkpoints PRIMARY KEY (job_id, attempt, "position");



ALTER TABLE ONLY public.commit_ledger
    ADD CONSTRAINT pk_commit_ledger PRIMARY KEY (writer);



ALTER TABLE ONLY public.file_chunks
    ADD CONSTRAINT pk_file_chunks PRIMARY KEY (file_id, start);



ALTER TABLE ONLY public.files
    ADD CONSTRAINT pk_files PRIMARY KEY (id);



ALTER TABLE ONLY public.fleet
    ADD CONSTRAINT pk_fleet PRIMARY KEY (id);



ALTER TABLE ONLY public.images
    ADD CONSTRAINT pk_images PRIMARY KEY (sha256);



ALTER TABLE ONLY public.job_contents
    ADD CONSTRAINT pk_job_contents PRIMARY KEY (job_id);



ALTER TABLE ONLY public.job_images
    ADD CONSTRAINT pk_job_images PRIMARY KEY (job_id, sha256);



ALTER TABLE ONLY public.job_labels
    ADD CONSTRAINT pk_job_labels PRIMARY KEY (job_id, label);



ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT pk_jobs PRIMARY KEY (id);



ALTER TABLE ONLY public.past_attempts
    ADD CONSTRAINT pk_past_attempts PRIMARY KEY (job_id, number);



ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT pk_tasks PRIMARY KEY (kind, subject);



ALTER TABLE ONLY public.tenants
    ADD CONSTRAINT pk_tenants PRIMARY KEY (id);



ALTER TABLE ONLY public.webhook_deliveries
    ADD CONSTRAINT pk_webhook_deliveries PRIMARY KEY (id);



ALTER TABLE ONLY public.webhook_endpoints
    ADD CONSTRAINT pk_webhook_endpoints PRIMARY KEY (id);



ALTER TABLE ONLY public.workers
    ADD CONSTRAINT pk_workers PRIMARY KEY (id);



CREATE UNIQUE INDEX ix_batch_lines_custom_id ON public.batch_lines USING btree (batch_id, custom_id);



CREATE INDEX ix_batches_error_file_id ON public.batches USING btree (error_file_id);



CREATE UNIQUE INDEX ix_batches_idempotency_key ON public.batches USING btree (tenant, idempotency_key);



CREATE INDEX ix_batches_input_file_id ON public.batches USING btree (input_file_id);



CREATE INDEX ix_batches_of_tenant ON public.batches USING btree (tenant, created_at);



CREATE INDEX ix_batches_output_file_id ON public.batches USING btree (output_file_id);



CREATE INDEX ix_batches_stage ON public.batches USING btree (stage);



CREATE INDEX ix_batches_unpurged ON public.batches USING btree (ended_at) WHERE (purged_at IS NULL);



CREATE INDEX ix_files_created_at ON public.files USING btree (created_at);



CREATE INDEX ix_files_expires_at ON public.files USING btree (expires_at);



CREATE INDEX ix_files_of_tenant ON public.files USING btree (tenant, created_at);



CREATE INDEX ix_job_images_sha256 ON public.job_images USING btree (sha256);



CREATE INDEX ix_job_labels_label ON public.job_labels USING btree (label, created_at, tenant);



CREATE INDEX ix_jobs_active ON public.jobs USING btree (worker) WHERE ((finished_at IS NULL) AND (dispatch > 0));



CREATE INDEX ix_jobs_created_at ON public.jobs USING btree (created_at);



CREATE INDEX ix_jobs_ended ON public.jobs USING btree (finished_at) WHERE (completion_tokens IS NOT NULL);



CREATE INDEX ix_jobs_held ON public.jobs USING btree (batch_id, model, tenant, rank, created_at) WHERE ((finished_at IS NULL) AND (dispatch = 0));



CREATE UNIQUE INDEX ix_jobs_idempotency_key ON public.jobs USING btree (tenant, idempotency_key) WHERE (idempotency_key IS NOT NULL);



CREATE INDEX ix_jobs_kept ON public.jobs USING btree (created_at) WHERE (content = 'kept'::text);



CREATE INDEX ix_jobs_lines ON public.jobs USING btree (batch_id, created_at) WHERE (lane = 'batch'::text);



CREATE INDEX ix_jobs_listed ON public.jobs USING btree (created_at) WHERE (lane <> 'batch'::text);



CREATE INDEX ix_jobs_of_batch ON public.jobs USING btree (batch_id, status) WHERE (batch_id IS NOT NULL);



CREATE INDEX ix_jobs_of_model ON public.jobs USING btree (model, created_at) WHERE (lane <> 'batch'::text);



CREATE INDEX ix_jobs_of_tenant ON public.jobs USING btree (tenant, created_at) WHERE (lane <> 'batch'::text);



CREATE INDEX ix_jobs_released_lines ON public.jobs USING btree (tenant, finished_at) WHERE ((rank IS NOT NULL) AND (key_name IS NOT NULL) AND (dispatch <> 0));



CREATE INDEX ix_jobs_spent ON public.jobs USING btree (key_name, finished_at) WHERE ((key_name IS NOT NULL) AND (finished_at IS NOT NULL) AND (rank IS NULL));



CREATE INDEX ix_jobs_transient ON public.jobs USING btree (finished_at) WHERE ((content = 'transient'::text) AND (batch_id IS NULL));



CREATE INDEX ix_jobs_unannounced ON public.jobs USING btree (finished_at) WHERE ((announce = true) AND (finished_at IS NOT NULL));



CREATE INDEX ix_jobs_unsuccessful ON public.jobs USING btree (created_at, status) WHERE (error_code IS NOT NULL);



CREATE INDEX ix_jobs_usage ON public.jobs USING btree (day, model, key_name, prompt_tokens, cached_tokens, completion_tokens) WHERE (completion_tokens IS NOT NULL);



CREATE INDEX ix_tasks_due_at ON public.tasks USING btree (kind, due_at);



CREATE INDEX ix_webhook_endpoints_of_tenant ON public.webhook_endpoints USING btree (tenant, created_at);



ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT api_keys_tenant_fkey FOREIGN KEY (tenant) REFERENCES public.tenants(id);



ALTER TABLE ONLY public.batch_lines
    ADD CONSTRAINT fk_batch_lines_batch_id FOREIGN KEY (batch_id) REFERENCES public.batches(id);



ALTER TABLE ONLY public.checkpoints
    ADD CONSTRAINT fk_checkpoints_job_id FOREIGN KEY (job_id) REFERENCES public.jobs(id);



ALTER TABLE ONLY public.file_chunks
    ADD CONSTRAINT fk_file_chunks_file_id FOREIGN KEY (file_id) REFERENCES public.files(id);



ALTER TABLE ONLY public.job_contents
    ADD CONSTRAINT fk_job_contents_job_id FOREIGN KEY (job_id) REFERENCES public.jobs(id);



ALTER TABLE ONLY public.job_images
    ADD CONSTRAINT fk_job_images_job_id FOREIGN KEY (job_id) REFERENCES public.jobs(id);



ALTER TABLE ONLY public.job_images
    ADD CONSTRAINT fk_job_images_sha256 FOREIGN KEY (sha256) REFERENCES public.images(sha256);



ALTER TABLE ONLY public.job_labels
    ADD CONSTRAINT fk_job_labels_job_id FOREIGN KEY (job_id) REFERENCES public.jobs(id);



ALTER TABLE ONLY public.past_attempts
    ADD CONSTRAINT fk_past_attempts_job_id FOREIGN KEY (job_id) REFERENCES public.jobs(id);




