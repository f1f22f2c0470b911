# A CARE-Liver entry, offline and without torch: see docs/care-liver.md.
FROM python:3.12-slim
WORKDIR /opt/merit
COPY pyproject.toml README.md LICENSE NOTICE ./
COPY MERITStaging/merit_staging MERITStaging/merit_staging
COPY MERITTraining/merit_training MERITTraining/merit_training
RUN pip install --no-cache-dir .
COPY model.merit .
ENTRYPOINT ["merit", "care", "/input", "--model", "/opt/merit/model.merit", "--out", "/output"]
